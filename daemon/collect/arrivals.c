#include "collect/arrivals.h"

#include "collect/clocks.h"
#include "model/each.h"

#define PROBE_THREADS_MAX 4

struct arrival {
    uint64_t time_ns;
    struct probe *probe;
    struct agent_hello hello;
};

struct arrivals {
    bool is_tree;
    struct agent_clock *agent_clock;
    struct agent_intake *intake;
    struct errands *probers;
    GAsyncQueue *probed;
    GArray *hellos, *waiting; /* the latest first */
};

static void run_probe(struct opener *opener, void *probe, void *probed)
{
    probe_run(probe, opener);
    g_async_queue_push(probed, probe);
}

struct arrivals *arrivals_new(struct opener *opener, int agent_fd, bool is_tree)
{
    struct arrivals *arrivals = g_new(struct arrivals, 1);

    arrivals->is_tree = is_tree;
    arrivals->agent_clock = agent_clock_new();
    arrivals->intake = agent_intake_new(agent_fd, arrivals->agent_clock);
    arrivals->probed = g_async_queue_new();
    arrivals->probers = errands_new(opener, PROBE_THREADS_MAX, run_probe, arrivals->probed);
    arrivals->hellos = g_array_new(FALSE, FALSE, sizeof(struct agent_hello));
    arrivals->waiting = g_array_new(FALSE, FALSE, sizeof(struct arrival));
    return arrivals;
}

struct errands *arrivals_probers(const struct arrivals *arrivals)
{
    return arrivals->probers;
}

static int later_first(const void *a, const void *b)
{
    uint64_t x = ((const struct arrival *)a)->time_ns, y = ((const struct arrival *)b)->time_ns;

    return (x < y) - (x > y);
}

void arrivals_gather(struct arrivals *arrivals, uint64_t taken_ns, uint64_t now_ns)
{
    struct probe *probe;

    agent_clock_update(arrivals->agent_clock);
    while ((probe = g_async_queue_try_pop(arrivals->probed)))
        g_array_append_val(arrivals->waiting, ((struct arrival){ probe->ended_ns, probe }));
    agent_intake_take(arrivals->intake, now_ns, arrivals->hellos);
    now_ns = clock_raw_ns();
    EACH (struct agent_hello, hello, arrivals->hellos) {
        uint64_t made_ns = hello->reader ? agent_reader_created_ns(hello->reader) : now_ns;
        struct arrival arrival = { CLAMP(made_ns, taken_ns, now_ns), NULL, *hello };

        g_array_append_val(arrivals->waiting, arrival);
    }
    g_array_set_size(arrivals->hellos, 0);
    g_array_sort(arrivals->waiting, later_first);
}

static void give(struct arrivals *arrivals, struct tasks *tasks, const struct arrival *arrival)
{
    struct probe *probe = arrival->probe;

    if (probe) {
        tasks_take_probe(tasks, probe,
                         probe->agent_fd < 0
                             ? NULL
                             : agent_reader_new(probe->agent_fd, arrivals->agent_clock, NULL));
        probe_free(probe);
    } else if (!arrivals->is_tree || tasks_find(tasks, arrival->hello.pid)) {
        tasks_take_hello(tasks, &arrival->hello, arrival->time_ns);
    } else if (arrival->hello.reader) {
        agent_reader_free(arrival->hello.reader);
    }
}

void arrivals_give(struct arrivals *arrivals, struct tasks *tasks, uint64_t until_ns)
{
    GArray *waiting = arrivals->waiting;

    while (waiting->len) {
        const struct arrival *next = &g_array_index(waiting, struct arrival, waiting->len - 1);

        if (next->time_ns > until_ns)
            return;
        give(arrivals, tasks, next);
        g_array_set_size(waiting, waiting->len - 1);
    }
}

bool arrivals_are_waiting(const struct arrivals *arrivals)
{
    return arrivals->waiting->len;
}
