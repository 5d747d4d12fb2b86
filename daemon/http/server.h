/* Serves the API from its own threads. */
#pragma once

#include <glib.h>
#include <jansson.h>

#include "http/pauses.h"

struct http_settings {
    /* Listening sockets, which the server takes over. */
    int unix_fd, tcp_fd;
    const char *store_path;
    /* Holds the key that signs tokens, and is made if missing. */
    const char *key_path;
    /* Its members see everything, as root does. May be NULL. */
    const char *admin_group;
    /* Gives a new reference to the body of /api/v1/status, which tells only an administrator
     * anything about a job. Called from the server's threads. */
    json_t *(*status)(void *data, bool is_administrator);
    void *status_data;
    struct pauses *pauses;
    bool lets_users_pause;
    /* The same for /api/v1/readings, or NULL. */
    json_t *(*readings)(void *data);
    void *readings_data;
};

struct http_server *http_server_start(const struct http_settings *settings, GError **error);
void http_server_stop(struct http_server *server);
