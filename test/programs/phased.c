/* phased THREADS PHASE_NS SECONDS: each thread runs nested phases, each in a function of its own,
 * and one that sleeps. Prints what it measured itself, as JSON. */
#include <phasor.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "spin.h"

enum {
    OUTER,
    FIRST,
    SECOND,
    NAP,
    PHASES
};

static const char *const names[PHASES] = { "outer", "first", "second", "nap" };
static int64_t phase_ns, run_ns, phase_rounds;

struct truth {
    pthread_t thread;
    /* Clocks read outside and inside a phase put bounds on its time. */
    int64_t calls[PHASES], most_ns[PHASES], least_ns[PHASES], cpu_ns;
};

__attribute__((noinline)) static void work_outer(int64_t rounds)
{
    SPIN(rounds);
}

__attribute__((noinline)) static void work_first(int64_t rounds)
{
    SPIN(rounds);
}

__attribute__((noinline)) static void work_second(int64_t rounds)
{
    SPIN(rounds);
}

static void begin(struct truth *truth, int phase)
{
    truth->calls[phase]++;
    truth->most_ns[phase] -= now_ns(CLOCK_MONOTONIC_RAW);
    phasor_begin(names[phase]);
    truth->least_ns[phase] -= now_ns(CLOCK_MONOTONIC_RAW);
}

static void end(struct truth *truth, int phase)
{
    truth->least_ns[phase] += now_ns(CLOCK_MONOTONIC_RAW);
    phasor_end();
    truth->most_ns[phase] += now_ns(CLOCK_MONOTONIC_RAW);
}

static void *run(void *data)
{
    struct truth *truth = data;
    int64_t start_ns = now_ns(CLOCK_MONOTONIC), nap_ns = start_ns;

    for (int64_t time_ns; (time_ns = now_ns(CLOCK_MONOTONIC)) < start_ns + run_ns;) {
        begin(truth, OUTER);
        work_outer(phase_rounds);
        begin(truth, FIRST);
        work_first(phase_rounds);
        begin(truth, SECOND);
        work_second(2 * phase_rounds);
        end(truth, SECOND);
        end(truth, FIRST);
        if (time_ns >= nap_ns) {
            begin(truth, NAP);
            nanosleep(&(struct timespec){ 0, 20000000 }, NULL);
            end(truth, NAP);
            nap_ns = time_ns + 100000000;
        }
        end(truth, OUTER);
    }
    truth->cpu_ns = now_ns(CLOCK_THREAD_CPUTIME_ID);
    return NULL;
}

int main(int argc, char **argv)
{
    static struct truth truths[64], sum;
    long threads = argc == 4 ? strtol(argv[1], NULL, 10) : 0;

    if (threads < 1 || threads > 64)
        return 2;
    phase_ns = strtoll(argv[2], NULL, 10);
    run_ns = strtod(argv[3], NULL) * 1e9;
    phase_rounds = phase_ns * spin_calibrate(work_outer);
    for (int i = 0; i < threads; i++)
        pthread_create(&truths[i].thread, NULL, run, &truths[i]);
    for (int i = 0; i < threads; i++) {
        pthread_join(truths[i].thread, NULL);
        sum.cpu_ns += truths[i].cpu_ns;
        for (int phase = 0; phase < PHASES; phase++) {
            sum.calls[phase] += truths[i].calls[phase];
            sum.most_ns[phase] += truths[i].most_ns[phase];
            sum.least_ns[phase] += truths[i].least_ns[phase];
        }
    }
    printf("{\"cpu_s\": %.9f", sum.cpu_ns / 1e9);
    for (int phase = 0; phase < PHASES; phase++)
        printf(", \"%s\": {\"calls\": %lld, \"wall_s\": %.9f}", names[phase],
               (long long)sum.calls[phase], (sum.most_ns[phase] + sum.least_ns[phase]) / 2e9);
    puts("}");
    return 0;
}
