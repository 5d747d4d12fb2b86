#include "cmd/worker.h"

#include <signal.h>
#include <stdio.h>
#include <sys/signalfd.h>
#include <systemd/sd-daemon.h>

#include "cmd/lending.h"
#include "cmd/status.h"
#include "collect/boot.h"
#include "collect/uncore.h"
#include "http/server.h"
#include "model/error.h"
#include "model/units.h"

/* Often enough for any sensible WatchdogSec=, and seldom enough to cost nothing. */
#define WATCHDOG_STEP_S 5
#define GPU_PATIENCE_S 20

static void observe(void *status, const struct window *window)
{
    status_observe(status, window);
    if (window->time_s % WATCHDOG_STEP_S == 0)
        sd_notify(false, "WATCHDOG=1");
}

static bool enforce_pause(void *collector, enum pause_reach reach, GError **error)
{
    if (collector_uncore(collector))
        uncore_pause(collector_uncore(collector), reach >= PAUSE_COUNTERS);
    if (!custody_set_paused(collector_custody(collector), reach >= PAUSE_COUNTERS))
        return error_set(error, ERROR_FAILED, "phasord's collector has not closed its counters");
    if (!meters_pause(collector_meters(collector), reach >= PAUSE_GPUS, GPU_PATIENCE_S * NS_PER_S))
        return error_set(error, ERROR_FAILED,
                         "a GPU's driver has not let phasord go within %d s; stop phasord instead",
                         GPU_PATIENCE_S);
    return true;
}

static struct pauses *read_pauses(const struct settings *settings)
{
    g_autofree char *path = g_strconcat(settings->db, ".pauses", NULL);
    g_autofree char *boot_id = boot_read_id();

    return pauses_new(path, boot_id);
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
    struct http_settings http = {
        setup->api_fd, setup->tcp_fd,         settings->db,
        key_path,      settings->admin_group, status_describe,
        status,        read_pauses(settings), settings->yield_rule != YIELD_TO_NONE
    };
    struct collector_setup collector = { .opener = setup->opener,
                                         .tree_pid = -1,
                                         .daemon_pid = setup->opener_pid,
                                         .yield_rule = settings->yield_rule,
                                         .is_paused = pauses_reach(http.pauses) >= PAUSE_COUNTERS,
                                         .agent_fd = setup->agent_fd,
                                         .wake_fd = open_stop_signals() };
    struct http_server *server;

    g_set_prgname("phasord");
    pipeline.observer = status;
    if (!pipeline_start(&pipeline, settings, settings->db, collector, error))
        return false;
    meters_pause(collector_meters(pipeline.collector), pauses_reach(http.pauses) >= PAUSE_GPUS, 0);
    pauses_start(http.pauses, enforce_pause, pipeline.collector);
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
    pauses_free(http.pauses);
    return pipeline_finish(&pipeline, -1, -1, error);
}
