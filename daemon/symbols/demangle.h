/* Spells a linker's name as its programmer did. */
#pragma once

#include <glib.h>

#define DEMANGLE_MAX_BYTES 1024

/* Takes any bytes, and gives valid UTF-8 without control characters, which the caller frees. C++
 * names lose their parameter lists, and a compiler's clones their suffixes. Beyond
 * DEMANGLE_MAX_BYTES a name ends in an ellipsis. */
char *demangle_name(const char *name);

/* The same, but NULL for a name that follows no scheme. */
char *demangle_if_mangled(const char *name);

/* Only makes the text valid and short, and changes it in doing so. */
char *demangle_printable(GString *text);
