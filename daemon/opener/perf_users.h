/* Tells programs that hold perf events for hardware from those that do not. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* For the command line of Linux's `perf`, with a NUL after each word. */
bool perf_command_is_software_only(const char *words, size_t size_bytes);
