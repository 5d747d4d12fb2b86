/* Times OpenMP's and pthread's constructs where they never wait, to be run bare and wrapped. */
#include <pthread.h>

#include "loop_timer.h"

#define REPEATED for (int i = 0; i < TURNS * PAIRS_PER_TURN; i++)

static volatile int work;

static void loop_mutex(void)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

    REPEATED
    {
        pthread_mutex_lock(&mutex);
        pthread_mutex_unlock(&mutex);
    }
}

static void loop_critical(void)
{
    REPEATED
    {
#pragma omp critical
        work = i;
    }
}

static void loop_task(void)
{
#pragma omp parallel num_threads(1)
    REPEATED
    {
#pragma omp task if (0)
        work = i;
    }
}

static void loop_region(void)
{
    REPEATED
    {
#pragma omp parallel num_threads(1)
        work = i;
    }
}

int main(void)
{
    static const struct loop loops[] = { { "counter", loop_counter },
                                         { "a free mutex", loop_mutex },
                                         { "a critical section", loop_critical },
                                         { "a task", loop_task },
                                         { "a region of one thread", loop_region } };

    time_loops(loops, sizeof loops / sizeof loops[0]);
    return 0;
}
