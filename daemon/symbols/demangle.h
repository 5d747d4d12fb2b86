/* Spells a linker's name as its programmer did. */
#pragma once

#define DEMANGLE_MAX_BYTES 1024

/* Takes any bytes, and gives valid UTF-8 without control characters, which the caller frees. C++
 * names lose their parameter lists. Beyond DEMANGLE_MAX_BYTES a name ends in an ellipsis. */
char *demangle_name(const char *name);
