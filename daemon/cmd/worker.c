#include "cmd/worker.h"

#include <signal.h>
#include <stdio.h>
#include <sys/signalfd.h>
#include <systemd/sd-daemon.h>

#include "cmd/lending.h"
#include "cmd/status.h"
#include "http/server.h"
#include "model/error.h"

/* Often enough for any sensible WatchdogSec=, and seldom enough to cost nothing. */
#define WATCHDOG_STEP_S 5

static void observe(void *status, const struct window *window)
{
    status_observe(status, window);
    if (window->time_s % WATCHDOG_STEP_S == 0)
        sd_notify(false, "WATCHDOG=1");
}

static int open_stop_signals(void)
{
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    return signalfd(-1, &signals, SFD_CLOEXEC);
}

bool worker_run(const struct worker_setup *setup, GError **error)
{
    /* Loaders that hang on a file may still refer to it when we return. */
    static struct pipeline pipeline = { .observe = observe };
    const struct settings *settings = setup->settings;
    struct status *status = status_new(settings, setup->opener, &pipeline);
    g_autofree char *key_path = g_strconcat(settings->db, ".key", NULL);
    struct http_settings http = { setup->api_fd,         setup->tcp_fd,   settings->db, key_path,
                                  settings->admin_group, status_describe, status };
    struct collector_setup collector = { .opener = setup->opener,
                                         .tree_pid = -1,
                                         .daemon_pid = setup->opener_pid,
                                         .yield_rule = settings->yield_rule,
                                         .agent_fd = setup->agent_fd,
                                         .wake_fd = open_stop_signals() };
    struct http_server *server;

    g_set_prgname("phasord");
    pipeline.observer = status;
    if (!pipeline_start(&pipeline, settings, settings->db, collector, error))
        return false;
    status_observe(status, NULL);
    http.readings = lending_describe;
    http.readings_data = collector_meters(pipeline.collector);
    server = http_server_start(&http, error);
    if (!server)
        return false;
    if (setup->tcp_address)
        fprintf(stderr, "phasord: listening on %s\n", setup->tcp_address);
    sd_notify(false, "READY=1");
    collector_run(pipeline.collector);
    sd_notify(false, "STOPPING=1");
    http_server_stop(server);
    return pipeline_finish(&pipeline, -1, -1, error);
}
