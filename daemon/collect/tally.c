#include "collect/tally.h"

#include <math.h>

#include "model/each.h"

/* The two times are not always read at one moment. */
#define LEAST_WAIT 0.01
/* Taking turns gives an event more than this. One that got less was shut out by a process's pinned
 * events, and scaling would charge that process's work to the others. */
#define LONGEST_WAIT 0.97

void tally_read(struct tally_cpu *cpu, uint64_t running_ns, uint64_t possible_ns)
{
    running_ns += cpu->ahead_ns;
    cpu->ahead_ns = running_ns - MIN(running_ns, possible_ns);
    if (!possible_ns)
        return;
    cpu->waited = 1 - (double)running_ns / possible_ns;
    if (cpu->waited < LEAST_WAIT)
        cpu->waited = 0;
    if (cpu->waited > LONGEST_WAIT)
        cpu->waited = 1;
}

double tally_scale(const struct tally_cpu *cpu)
{
    return cpu->waited < 1 ? 1 / (1 - cpu->waited) : 1;
}

void tally_add(struct tally *tally, const struct tally_cpu *cpu, uint64_t busy_ns,
               double open_share)
{
    /* On an idle node, all CPUs count alike. */
    double weight = busy_ns ?: 1;

    tally->all += weight;
    tally->accounted += cpu->waited < 1 ? weight * open_share : 0;
    tally->running += weight * open_share * (1 - cpu->waited);
}

struct event_row tally_row(const struct tally *tally, const char *name, int64_t span_ns)
{
    double each_ns = span_ns / MAX(tally->all, 1);

    return (struct event_row){ name, llround(each_ns * tally->accounted),
                               llround(each_ns * tally->running) };
}

/* Attribution settles each sample's ancestors for itself. */
static uint32_t copy_ancestors(GArray *ancestors, uint32_t first)
{
    uint32_t copy = first ? ancestors->len + 1 : 0;

    for (uint32_t next = first; next;) {
        struct ancestor ancestor = g_array_index(ancestors, struct ancestor, next - 1);

        phase_path_ref(ancestor.path);
        g_array_append_val(ancestors, ancestor);
        next = ancestor.is_last ? 0 : next + 1;
    }
    return copy;
}

uint64_t tally_share_out(struct batch *batch, unsigned event, struct tally_cpu *const *cpus,
                         unsigned cpu_count)
{
    g_autofree unsigned *takers = g_new0(unsigned, cpu_count);
    uint64_t given = 0;

    EACH (struct sample, sample, batch->samples)
        takers[sample->cpu] += sample->event == EVENT_CPU_CLOCK;
    for (guint i = 0, count = batch->samples->len; i < count; i++) {
        struct sample sample = g_array_index(batch->samples, struct sample, i);

        if (sample.event != EVENT_CPU_CLOCK)
            continue;
        sample.weight = cpus[sample.cpu]->unshared / takers[sample.cpu]--;
        if (!sample.weight)
            continue;
        cpus[sample.cpu]->unshared -= sample.weight;
        given += sample.weight;
        sample.event = event;
        sample.callers = NULL;
        mapping_ref(sample.mapping);
        sample.ancestors = copy_ancestors(batch->window->ancestors, sample.ancestors);
        g_array_append_val(batch->samples, sample);
    }
    return given;
}
