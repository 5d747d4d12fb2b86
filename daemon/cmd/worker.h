/* phasord's unprivileged process, which runs the pipeline and serves the API. */
#pragma once

#include <sys/types.h>

#include "cmd/settings.h"
#include "opener/opener.h"

struct worker_setup {
    const struct settings *settings;
    struct opener *opener; /* the caller frees it */
    /* Listening and non-blocking; the worker takes them over. tcp_fd may be -1. */
    int api_fd, tcp_fd, agent_fd;
    const char *tcp_address; /* or NULL */
    pid_t opener_pid;
};

/* Called with SIGTERM, SIGINT and SIGHUP blocked, and SIGPIPE and SIGXFSZ ignored. Tells systemd
 * that it is ready and alive, and returns once SIGTERM or SIGINT has stopped it. */
bool worker_run(const struct worker_setup *setup, GError **error);
