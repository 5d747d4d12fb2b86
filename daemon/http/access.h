/* Decides who is an administrator. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Root, and members of the group, which may be NULL. It asks the user database each time, so that
 * leaving the group ends the right at once, whatever tokens the user holds. */
bool access_is_administrator(uint32_t uid, const char *group);
