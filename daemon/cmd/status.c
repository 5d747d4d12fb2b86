#include "cmd/status.h"

#include <sys/resource.h>
#include <unistd.h>

#include "collect/clocks.h"
#include "collect/event_names.h"
#include "model/each.h"
#include "query/times.h"
#include "store/file.h"

#define SOURCES_MAX 8

/* Plain data, so that the lock is held only for a copy. */
struct snapshot {
    struct source_row sources[SOURCES_MAX];
    struct sampled_event events[EVENTS_MAX + 1];
    unsigned source_count, event_count, agents;
    int64_t samples, losses[LOSS_KINDS];
};

struct status {
    const struct settings *settings;
    struct opener *opener;
    const struct pipeline *pipeline;
    uint64_t started_ns;
    GMutex lock;
    struct snapshot snapshot;
};

struct status *status_new(const struct settings *settings, struct opener *opener,
                          const struct pipeline *pipeline)
{
    struct status *status = g_new(struct status, 1);

    *status = (struct status){ settings, opener, pipeline, clock_raw_ns() };
    g_mutex_init(&status->lock);
    return status;
}

void status_observe(struct status *status, const struct window *window)
{
    const GArray *events = collector_events(status->pipeline->collector);
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&status->lock);
    struct snapshot *now = &status->snapshot;

    now->source_count = now->event_count = 0;
    EACH (struct source_row, source, collector_sources(status->pipeline->collector)) {
        if (now->source_count < SOURCES_MAX)
            now->sources[now->source_count++] = *source;
    }
    EACH (struct sampled_event, event, events)
        now->events[now->event_count++] = *event;
    now->agents = collector_agents(status->pipeline->collector);
    if (!window)
        return;
    EACH (struct usage_row, row, window->usage)
        now->samples += row->event == EVENT_CPU_CLOCK ? row->samples : 0;
    EACH (struct loss_row, row, window->losses)
        now->losses[row->kind] += row->process ? 0 : row->count;
}

static json_t *json_text(const char *bytes)
{
    g_autofree char *text = bytes ? g_utf8_make_valid(bytes, -1) : NULL;

    return text ? json_string(text) : json_null();
}

static json_t *describe_sources(const struct snapshot *now)
{
    json_t *sources = json_array();

    for (unsigned i = 0; i < now->source_count; i++) {
        const struct source_row *source = &now->sources[i];

        json_array_append_new(
            sources, json_pack("{ss sb so}", "name", source->name, "active", source->is_active,
                               source->is_active ? "detail" : "reason", json_text(source->detail)));
    }
    return sources;
}

static json_t *describe_events(const struct snapshot *now)
{
    json_t *events = json_array();

    for (unsigned i = EVENT_CPU_CLOCK + 1; i < now->event_count; i++) {
        const struct sampled_event *event = &now->events[i];

        json_array_append_new(
            events,
            json_pack("{so sI sI sI}", "name", json_text(event->spec.name), "period",
                      (json_int_t)MAX(event->period.events, event->longest_period), "counted",
                      (json_int_t)event->counted, "sampled", (json_int_t)event->sampled));
    }
    return events;
}

static json_t *describe_counters(const struct status *status, bool is_administrator)
{
    const struct custody_report *report =
        custody_report(collector_custody(status->pipeline->collector));
    uint32_t pid = is_administrator ? report->rival_pid : 0;
    static const char *const states[] = { [CUSTODY_NO_COUNTERS] = "none",
                                          [CUSTODY_COUNTING] = "counting",
                                          [CUSTODY_YIELDED] = "yielded",
                                          [CUSTODY_PAUSED] = "paused" };
    g_autofree char *since = times_format(report->since_s * NS_PER_S);

    return json_pack("{ss ss so si}", "state", states[report->state], "since", since,
                     "yielded_to_pid", pid ? json_integer(pid) : json_null(), "monitors",
                     (int)report->monitors);
}

static json_t *describe_cost(struct status *status, double uptime_s)
{
    uint64_t opener_ns = 0;
    struct rusage usage;

    if (opener_cost(status->opener, &opener_ns) < 0 || getrusage(RUSAGE_SELF, &usage) < 0)
        return json_null();
    double cpu_s = (double)(clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) + opener_ns) / NS_PER_S;

    return json_pack("{sf sf sI}", "cpu_s", cpu_s, "mean_cpus", cpu_s / uptime_s, "max_rss_bytes",
                     (json_int_t)usage.ru_maxrss * 1024);
}

static json_t *describe_store(struct status *status)
{
    struct scribe_state state = scribe_state(status->pipeline->scribe);
    g_autofree char *failure = state.failure;

    return json_pack("{si sI sI si so}", "format_version", store_format_version(), "size_bytes",
                     (json_int_t)state.size_bytes, "max_size_bytes",
                     (json_int_t)status->settings->max_size_bytes, "backlog_s",
                     state.backlog_windows, "error", json_text(failure));
}

json_t *status_describe(void *data, bool is_administrator)
{
    struct status *status = data;
    double uptime_s = (double)(clock_raw_ns() - status->started_ns) / NS_PER_S;
    struct snapshot now;
    json_t *body;

    g_mutex_lock(&status->lock);
    now = status->snapshot;
    g_mutex_unlock(&status->lock);
    body = json_pack("{ss so sf si so so si so so sI}", "version", PHASOR_VERSION, "node",
                     json_text(status->settings->node), "uptime_s", uptime_s, "rate_hz",
                     status->settings->rate_hz, "sources", describe_sources(&now), "events",
                     describe_events(&now), "agents", now.agents, "store", describe_store(status),
                     "cost", describe_cost(status, uptime_s), "samples", (json_int_t)now.samples);
    json_object_set_new(body, "counters", describe_counters(status, is_administrator));
    for (int kind = 0; kind < LOSS_FALLBACK_SAMPLES; kind++)
        json_object_set_new(body, loss_infos[kind].name, json_integer(now.losses[kind]));
    return body;
}
