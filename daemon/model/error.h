/* The error domain that every stage reports in. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define PHASOR_ERROR (error_quark())

enum error_code {
    ERROR_FAILED,    /* ours or the system's fault */
    ERROR_INVALID,   /* the caller's input is wrong */
    ERROR_NOT_FOUND, /* no such thing, or none that the caller may see */
    ERROR_DENIED,
    ERROR_FULL, /* no room on the disk */
};

GQuark error_quark(void);

/* Both return false, so that a failing function can end with `return error_set(...)`. */
bool error_set(GError **error, enum error_code code, const char *format, ...) G_GNUC_PRINTF(3, 4);
/* Appends ": " and the text of errno, and takes the code from it. */
bool error_set_errno(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* "unknown WHAT “NAME”; did you mean “NEAREST”?", from a NULL-terminated list of choices. */
bool error_set_unknown(GError **error, const char *what, const char *name,
                       const char *const *choices);
