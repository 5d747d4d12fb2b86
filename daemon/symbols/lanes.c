#include "symbols/lanes.h"

struct lane {
    uint64_t key;
    unsigned threads;
    GQueue waiting;
};

struct lanes {
    struct errands *threads;
    errand_function *run;
    void *data;
    GMutex lock;      /* never held across a wait */
    GHashTable *busy; /* struct lane, by key */
};

/* With NULL, the calling thread has left the lane. */
static void *take_errand(struct lanes *lanes, struct lane *lane)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lanes->lock);
    void *errand = g_queue_pop_head(&lane->waiting);

    if (!errand && !--lane->threads)
        g_hash_table_remove(lanes->busy, &lane->key);
    return errand;
}

static void work_in_lane(struct opener *opener, void *lane, void *data)
{
    struct lanes *lanes = data;

    for (void *errand; (errand = take_errand(lanes, lane));)
        lanes->run(opener, errand, lanes->data);
}

struct lanes *lanes_new(const struct opener *opener, errand_function *run, void *data)
{
    struct lanes *lanes = g_new(struct lanes, 1);

    *lanes = (struct lanes){
        .threads = errands_new(opener, LANES_THREADS_MAX, work_in_lane, lanes),
        .run = run,
        .data = data,
        .busy = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free),
    };
    g_mutex_init(&lanes->lock);
    return lanes;
}

void lanes_free(struct lanes *lanes)
{
    errands_free(lanes->threads);
    g_hash_table_unref(lanes->busy);
    g_mutex_clear(&lanes->lock);
    g_free(lanes);
}

bool lanes_add(struct lanes *lanes, uint64_t key, void *errand)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lanes->lock);
    struct lane *lane = g_hash_table_lookup(lanes->busy, &key);

    if (!lane) {
        lane = g_new(struct lane, 1);
        *lane = (struct lane){ .key = key };
        g_hash_table_insert(lanes->busy, &lane->key, lane);
    }
    if (lane->waiting.length == LANES_ERRANDS_EACH)
        return false;
    g_queue_push_tail(&lane->waiting, errand);
    if (lane->threads < LANES_THREADS_EACH) {
        lane->threads++;
        errands_add(lanes->threads, lane);
    }
    return true;
}
