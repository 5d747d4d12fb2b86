/* All that an OpenSHMEM declares. */
#pragma once

#include <shmem.h>
#if __has_include(<shmemx.h>)
#include <shmemx.h>
#endif
