#include "collect/event_set.h"

#include <unistd.h>

#include "collect/cpu_event.h"
#include "collect/event_names.h"
#include "collect/refusal.h"
#include "model/each.h"
#include "model/error.h"
#include "model/units.h"

#define DEFAULT_COUNTERS "cycles,instructions,page-faults"
/* What a busy CPU counts in a second, for a first period. Not round, so that the period does not
 * stay in step with a program that repeats every few milliseconds. */
#define BUSY_CYCLES_HZ 3.14159e9
#define BUSY_OTHER_HZ 1e7
/* A software event's sample is no interrupt, so a CPU can afford more of them, and on a small node
 * the collector can too. */
#define SOFTWARE_BUDGET_HZ 400
#define SOFTWARE_NODE_BUDGET_HZ 25000
#define SOFTWARE_LEAST_PERIOD 17

static bool counts_cycles_or_instructions(const struct event_spec *spec)
{
    return spec->type == PERF_TYPE_HARDWARE && (spec->config == PERF_COUNT_HW_CPU_CYCLES ||
                                                spec->config == PERF_COUNT_HW_INSTRUCTIONS ||
                                                spec->config == PERF_COUNT_HW_REF_CPU_CYCLES);
}

static struct period first_period(const struct event_wish *wish, const struct event_spec *spec,
                                  unsigned hardware_events)
{
    /* An event that children inherit keeps its period, so it starts out safe for a busy one. */
    bool is_fixed = wish->pid >= 0;
    struct period period = { 0 };

    if (spec->type == PERF_TYPE_SOFTWARE) {
        period.budget_hz = MIN(SOFTWARE_BUDGET_HZ, (double)SOFTWARE_NODE_BUDGET_HZ / wish->cpus);
        period.events = period_prime(MAX(SOFTWARE_LEAST_PERIOD, is_fixed ? 4 * wish->cpus : 0));
    } else {
        /* Together they interrupt no more often than the clock. */
        double rate_hz = (double)wish->rate_hz / hardware_events;
        double busy_hz = counts_cycles_or_instructions(spec) ? BUSY_CYCLES_HZ
                         : is_fixed                          ? 30 * BUSY_OTHER_HZ
                                                             : BUSY_OTHER_HZ;

        if (is_fixed && spec->busy_hz > 0)
            busy_hz = spec->busy_hz;
        period.budget_hz = rate_hz;
        period.events = period_prime(busy_hz / rate_hz);
    }
    period.least_events = period.events;
    return period;
}

/* Returns why no CPU has the event, or NULL. */
static char *try_event(struct opener *opener, const struct event_wish *wish,
                       const struct sampled_event *event, bool *only_counts)
{
    struct opener_event request = { event->spec, wish->cpu, wish->pid, event->period.events };
    struct cpu_event trial = { 0 };
    int failure = cpu_event_try(&trial, opener, wish->kinds, request);

    if (failure)
        return refusal_explain(&request, failure);
    if (only_counts)
        *only_counts |= trial.only_counts;
    cpu_event_close(&trial);
    return NULL;
}

/* Whether one is the other's natural denominator. */
static bool make_a_ratio(const struct event_spec *a, const struct event_spec *b)
{
    if (a->type != b->type || a->exclude_user != b->exclude_user ||
        a->exclude_kernel != b->exclude_kernel)
        return false;
    if (a->type == PERF_TYPE_HW_CACHE)
        return (a->config ^ b->config) == PERF_COUNT_HW_CACHE_RESULT_MISS << 16;
    /* They are numbered in pairs: cycles and instructions, the caches', the branches'. */
    return a->type == PERF_TYPE_HARDWARE && a->config <= PERF_COUNT_HW_BRANCH_MISSES &&
           (a->config ^ b->config) == 1;
}

static unsigned find_partner(const GArray *events, const struct event_spec *spec)
{
    for (guint i = EVENT_CPU_CLOCK + 1; i < events->len; i++) {
        if (make_a_ratio(&g_array_index(events, struct sampled_event, i).spec, spec))
            return i;
    }
    return 0;
}

static void add_source(GArray *sources, const char *name, bool is_active, const char *detail)
{
    struct source_row row = { name, g_intern_string(detail), is_active };

    g_array_append_val(sources, row);
}

static bool add_clock(struct opener *opener, const struct event_wish *wish, GArray *events,
                      GArray *sources, GError **error)
{
    struct sampled_event clock = {
        .spec = { "cpu-clock", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK },
        .period.events = NS_PER_S / wish->rate_hz,
    };
    g_autofree char *kernel_refusal = try_event(opener, wish, &clock, NULL);
    g_autofree char *rate = g_strdup_printf("%u Hz on %u CPUs", wish->rate_hz, wish->cpus);

    if (kernel_refusal) {
        clock.spec.exclude_kernel = true;
        g_autofree char *refusal = try_event(opener, wish, &clock, NULL);

        if (refusal)
            return error_set(error, ERROR_DENIED, "cannot sample: %s", refusal);
    }
    g_array_append_val(events, clock);
    add_source(sources, "cpu-clock", true, rate);
    add_source(sources, "kernel", !kernel_refusal,
               kernel_refusal ? kernel_refusal : "time in the kernel is sampled too");
    return true;
}

/* Without the kernel these would open, and count nothing. */
static bool happens_in_kernel(const struct event_spec *spec)
{
    return spec->exclude_user ||
           (spec->type == PERF_TYPE_SOFTWARE && (spec->config == PERF_COUNT_SW_CONTEXT_SWITCHES ||
                                                 spec->config == PERF_COUNT_SW_CPU_MIGRATIONS));
}

static bool add_counters(struct opener *opener, const struct event_wish *wish,
                         const GArray *counters, GArray *events, GArray *sources, GError **error)
{
    bool is_user_only = g_array_index(events, struct sampled_event, 0).spec.exclude_kernel;
    g_autoptr(GString) names = g_string_new(NULL);
    g_autofree char *missing = NULL;
    unsigned hardware_events = 0;
    bool only_counts = false;

    EACH (struct event_spec, spec, counters)
        hardware_events += spec->type != PERF_TYPE_SOFTWARE;
    EACH (struct event_spec, spec, counters) {
        struct sampled_event event = { *spec, first_period(wish, spec, hardware_events) };

        event.spec.exclude_kernel |= is_user_only && !happens_in_kernel(spec);
        g_autofree char *refusal = try_event(opener, wish, &event, &only_counts);

        if (refusal && wish->counters)
            return error_set(error, ERROR_DENIED, "cannot sample %s: %s", spec->name, refusal);
        if (refusal) {
            if (!missing)
                missing = g_steal_pointer(&refusal);
            continue;
        }
        event.partner = find_partner(events, &event.spec);
        g_array_append_val(events, event);
        if (spec->type != PERF_TYPE_SOFTWARE)
            g_string_append_printf(names, "%s%s", names->len ? ", " : "", spec->name);
    }
    if (only_counts)
        g_string_append(names, "; shared out by CPU time, since the PMU cannot sample");
    add_source(sources, "counters", names->len,
               names->len ? names->str
               : missing  ? missing
                          : "--events names no hardware counter");
    return true;
}

bool event_set_has_hardware(const GArray *events)
{
    EACH (struct sampled_event, event, events) {
        if (sampled_is_hardware(event))
            return true;
    }
    return false;
}

GArray *event_set_choose(struct opener *opener, const struct event_wish *wish, GArray *sources,
                         GError **error)
{
    g_autoptr(GArray) events = g_array_new(FALSE, FALSE, sizeof(struct sampled_event));
    g_autoptr(GArray) defaults = event_names_parse(DEFAULT_COUNTERS, NULL);
    int disclaimer_fd = opener_disclaim_counters();

    if (!add_clock(opener, wish, events, sources, error) ||
        !add_counters(opener, wish, wish->counters ? wish->counters : defaults, events, sources,
                      error))
        return NULL;
    if (event_set_has_hardware(events))
        close(disclaimer_fd);
    return g_steal_pointer(&events);
}
