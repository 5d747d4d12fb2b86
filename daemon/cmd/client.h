/* Asks a daemon over HTTP. */
#pragma once

#include <glib.h>
#include <jansson.h>

/* Gets /api/v1/NAME with a NULL-terminated list of NAME=VALUE: from the URL, with the token in
 * PHASOR_TOKEN, or without a URL from this node's daemon. */
json_t *client_get(const char *url, const char *name, const char *const *parameters,
                   GError **error);
/* The same with a format= for other tools. Gives it as query_answer() does. */
json_t *client_get_profile(const char *url, const char *name, const char *const *parameters,
                           GError **error);
/* Posts to this node's daemon. The error is ERROR_NOT_FOUND if none runs. */
json_t *client_post(const char *name, const char *const *parameters, GError **error);
