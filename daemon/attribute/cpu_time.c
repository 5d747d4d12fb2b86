#include "attribute/cpu_time.h"

#include <math.h>

#include "model/each.h"

/* A difference of this many samples, plus a quarter, is taken for chance. */
#define CHANCE_SAMPLES 3

static void reconcile(struct batch *batch, struct subject *subject)
{
    int64_t chance_ns = CHANCE_SAMPLES * batch->period_ns;
    /* Without kernel samples, extra time was spent in the kernel and not in what was sampled. */
    int64_t most_ns =
        batch->samples_kernel && subject->sampled_ns ? subject->sampled_ns / 4 + chance_ns : 0;
    int64_t spread_ns = CLAMP(subject->correction_ns, -subject->sampled_ns, most_ns);

    subject->scale = subject->sampled_ns ? 1 + (double)spread_ns / subject->sampled_ns : 1;
    subject->correction_ns -= spread_ns;
    if (subject->correction_ns > (subject->is_ended ? 0 : chance_ns)) {
        struct remainder unsampled = { subject, EVENT_CPU_CLOCK, subject->correction_ns };

        g_array_append_val(batch->remainders, unsampled);
        subject->correction_ns = 0;
    }
}

void cpu_time_reconcile(struct batch *batch)
{
    EACH_POINTER (struct subject, subject, batch->subjects) {
        if (subject->pool) {
            subject->pool->sampled_ns += subject->sampled_ns;
            subject->pool->correction_ns += subject->correction_ns;
        }
    }
    EACH_POINTER (struct subject, subject, batch->subjects) {
        if (!subject->pool)
            reconcile(batch, subject);
        subject->sampled_ns = 0;
    }
    EACH (struct sample, sample, batch->samples) {
        if (sample->event == EVENT_CPU_CLOCK)
            sample->weight = llround(sample->weight * subject_counted_as(sample->subject)->scale);
    }
}
