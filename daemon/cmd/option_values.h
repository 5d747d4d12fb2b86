/* Checks the text of each kind of option, and turns it into a value. */
#pragma once

#include <glib.h>
#include <stdbool.h>

typedef bool option_setter(void *field, const char *value, GError **error);

/* By the type of their field. */
option_setter option_set_text, option_set_name; /* char * */
option_setter option_set_listen;                /* the same, and NULL for `none` */
option_setter option_set_rate;                  /* unsigned, in Hz */
option_setter option_set_wrappers;              /* unsigned, for preload_prepare() */
option_setter option_set_size;                  /* uint64_t, in bytes */
option_setter option_set_yield;                 /* enum yield_rule */

/* Says that the value is not what was expected, and returns false. */
bool option_refuse(GError **error, const char *value, const char *expected);
