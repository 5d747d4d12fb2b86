/* Binds phasord's sockets. */
#pragma once

#include <glib.h>
#include <stdbool.h>

typedef struct listeners {
    int api_fd, agent_fd, tcp_fd; /* or -1 */
    char *api_path, *agent_path;  /* once bound */
    char *tcp_address;            /* HOST:PORT, with the port that it got */
} Listeners;

#define LISTENERS_INIT ((Listeners){ .api_fd = -1, .agent_fd = -1, .tcp_fd = -1 })

/* The caller must have claimed run_dir, since this replaces the sockets there. tcp_address is
 * HOST:PORT or NULL. */
bool listeners_open(struct listeners *listeners, const char *run_dir, const char *tcp_address,
                    GError **error);
/* Closes the descriptors, and leaves the sockets' names for a process that has copies. */
void listeners_close(struct listeners *listeners);
/* Also removes the names. */
void listeners_clear(struct listeners *listeners);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Listeners, listeners_clear)
