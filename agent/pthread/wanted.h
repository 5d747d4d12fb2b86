/* Whether the shared library is to time this process's locks, or was only inherited. */
#pragma once

#include <stdbool.h>

#ifdef INTERPOSE_STATIC
#define wanted_here() true
#else
__attribute__((visibility("hidden"))) bool wanted_here(void);
__attribute__((visibility("hidden"))) void wanted_no_more(void);
#endif
