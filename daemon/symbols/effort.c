#include "symbols/effort.h"

#include <time.h>

#include "model/units.h"

#define CREDIT_BYTES (16 << 10)
/* Brief stints are not counted, or a file that is in use for weeks would run out. */
#define FREE_NS (200 * NS_PER_US)

static int64_t cpu_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * NS_PER_S + now.tv_nsec;
}

void effort_begin(struct effort *effort, int64_t most_ns)
{
    effort->start_ns = cpu_ns();
    effort->end_ns = effort->start_ns + (most_ns < effort->left_ns ? most_ns : effort->left_ns);
    effort->is_spent = effort->left_ns <= 0;
}

void effort_end(struct effort *effort)
{
    int64_t spent_ns = cpu_ns() - effort->start_ns;

    effort->left_ns -= spent_ns > FREE_NS ? spent_ns : 0;
}

bool effort_spend(struct effort *effort, size_t size_bytes)
{
    struct timespec coarse;

    /* Reading the CPU clock is a system call, so it is done once a tick. */
    clock_gettime(CLOCK_MONOTONIC_COARSE, &coarse);
    if (coarse.tv_nsec != effort->tick) {
        effort->tick = coarse.tv_nsec;
        effort->is_spent |= cpu_ns() > effort->end_ns;
    }
    if (!effort->is_spent && size_bytes > effort->credit_bytes) {
        effort->is_spent = !share_take_spare(effort->share, size_bytes + CREDIT_BYTES);
        effort->credit_bytes += effort->is_spent ? 0 : size_bytes + CREDIT_BYTES;
    }
    if (effort->is_spent)
        return false;
    effort->credit_bytes -= size_bytes;
    return true;
}
