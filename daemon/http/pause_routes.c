#include "http/pause_routes.h"

#include <string.h>

#include "http/pauses.h"
#include "query/times.h"

#define NS_PER_HOUR (3600 * NS_PER_S)
#define LONGEST_NS (PAUSE_MAX_DAYS * (24 * NS_PER_HOUR))

static bool identify(const struct exchange *exchange, struct pause *pause, GError **error)
{
    const char *name = routes_value(exchange, "name") ?: "";

    /* It is this node's own programs that need its counters. */
    if (!exchange->is_local)
        return error_set(error, ERROR_DENIED, "pause and resume work on the Unix socket only");
    if (g_strlcpy(pause->name, name, sizeof pause->name) >= sizeof pause->name ||
        !g_regex_match_simple("\\A[!-~]*\\z", name, G_REGEX_RAW, 0))
        return error_set(error, ERROR_INVALID,
                         "a pause's name is up to %d ASCII characters, without spaces",
                         PAUSE_NAME_MAX_BYTES);
    return true;
}

static bool choose_end(const struct exchange *exchange, struct pause *pause, GError **error)
{
    const char *duration = routes_value(exchange, "for"), *until = routes_value(exchange, "until");
    int64_t duration_ns = until ? LONGEST_NS : PAUSE_DEFAULT_HOURS * NS_PER_HOUR;

    if (until && strcmp(until, "exit") != 0)
        return error_set_unknown(error, "value of until", until, (const char *[]){ "exit", NULL });
    if (until && !exchange->pid)
        return error_set(error, ERROR_INVALID,
                         "phasord cannot see your process from its pid namespace, so it would "
                         "not see it end; pause for a time instead");
    if (duration && !times_parse_duration(duration, &duration_ns, error))
        return false;
    if (duration_ns < NS_PER_S || duration_ns > LONGEST_NS)
        return error_set(error, ERROR_INVALID, "a pause lasts from 1s to %dd", PAUSE_MAX_DAYS);
    pause->pid = until ? exchange->pid : 0;
    pause->until_s = (g_get_real_time() * NS_PER_US + duration_ns) / NS_PER_S + 1;
    return true;
}

json_t *pause_routes_pause(const struct exchange *exchange, GError **error)
{
    const struct service *service = exchange->service;
    bool is_administrator = routes_is_administrator(exchange);
    struct pause pause = { exchange->uid };

    if (!identify(exchange, &pause, error) || !choose_end(exchange, &pause, error))
        return NULL;
    if (!is_administrator && !service->lets_users_pause) {
        error_set(error, ERROR_DENIED,
                  "only administrators may pause here, since phasord has yield-to = none");
        return NULL;
    }
    /* A user gets no more than by opening a counter. The GPUs' meters are the site's accounts. */
    pause.reach = is_administrator ? PAUSE_GPUS : PAUSE_COUNTERS;
    if (!pauses_add(service->pauses, &pause, error))
        return NULL;
    json_t *answer = pauses_describe(service->pauses, exchange->uid, is_administrator);
    g_autofree char *until = times_format(pause.until_s * NS_PER_S);

    json_object_set_new(answer, "until", json_string(until));
    return answer;
}

json_t *pause_routes_resume(const struct exchange *exchange, GError **error)
{
    const char *all = routes_value(exchange, "all");
    bool is_administrator = routes_is_administrator(exchange);
    struct pause pause = { exchange->uid };

    if (!identify(exchange, &pause, error))
        return NULL;
    if (all && (strcmp(all, "true") != 0 || *pause.name)) {
        error_set(error, ERROR_INVALID, "all can only be true, and goes with no name");
        return NULL;
    }
    if (all && !is_administrator) {
        error_set(error, ERROR_DENIED, "only administrators may end everyone's pauses");
        return NULL;
    }
    unsigned ended = pauses_end(exchange->service->pauses, all ? NULL : &pause);
    json_t *answer = pauses_describe(exchange->service->pauses, exchange->uid, is_administrator);

    json_object_set_new(answer, "ended", json_integer(ended));
    return answer;
}
