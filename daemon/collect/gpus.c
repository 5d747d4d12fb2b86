#include "collect/gpus.h"

#include <errno.h>

#include "collect/clocks.h"
#include "collect/gpu_clients.h"
#include "collect/gpu_driver.h"
#include "model/each.h"

/* So that the meters, which are read just before the second ends, get fresh values. */
#define LEAD_US 40000
#define LONGEST_LEAD_US 500000
#define LONGEST_RETRY_S 32
#define LAST_LOOK_PATIENCE_US 500000
/* Beyond this the driver hangs, and what it then says of the processes is not of one second. */
#define SILENCE_MAX_NS (3 * NS_PER_S)
#define UJ_PER_MJ 1000

struct gpu {
    struct gpus *gpus;
    int32_t number;
    char *address;
    bool is_gauge, has_meter;
    int failure; /* of the latest look, or 0 */
    struct meter_reading reading;

    /* The thread's own. */
    GArray *processes;
    uint64_t listed_ns;
    unsigned round;
};

struct gpus {
    struct opener *opener;
    char *sys_root;
    void (*found)(void *data);
    void *data;

    GMutex lock; /* guards the rest, and is never held across a wait */
    GCond changed;
    GPtrArray *all;
    GArray *reports;
    int64_t lost;
    int failure;        /* why the latest round read no GPU, or 0 */
    uint64_t asking_ns; /* when the round in progress began, or 0 */
    uint64_t asked_ns;  /* when the latest finished one did */
    bool has_searched, has_thread, is_unlisted;
    bool is_paused, is_hurried, holds_driver;
};

/* One look at each GPU. */
struct round {
    unsigned number;
    uint64_t since_us; /* when the round before began, if it read any; or 0 */
    int failure;       /* the latest */
    unsigned answers;
    bool has_new;
};

struct gpus *gpus_new(const struct opener *opener, const char *sys_root, void (*found)(void *data),
                      void *data)
{
    struct gpus *gpus = g_new(struct gpus, 1);

    *gpus = (struct gpus){ opener_clone(opener),
                           g_strdup(sys_root),
                           found,
                           data,
                           .all = g_ptr_array_new(),
                           .reports = g_array_new(FALSE, FALSE, sizeof(struct gpu_report)),
                           .failure = ENXIO };
    g_mutex_init(&gpus->lock);
    g_cond_init(&gpus->changed);
    return gpus;
}

static struct gpu *find_gpu(const struct gpus *gpus, const char *address, int32_t number)
{
    EACH_POINTER (struct gpu, gpu, gpus->all) {
        if (address ? g_str_equal(gpu->address, address) : gpu->number == number)
            return gpu;
    }
    return NULL;
}

/* The driver numbers only the GPUs that a job may use, and sysfs lists those of the node. */
static struct gpu *add_gpu(struct gpus *gpus, const char *address, guint index,
                           const GPtrArray *addresses)
{
    struct gpu *gpu = g_new(struct gpu, 1);
    guint place;

    if (g_ptr_array_find_with_equal_func((GPtrArray *)addresses, address, g_str_equal, &place))
        index = place;
    while (find_gpu(gpus, NULL, index))
        index++;
    *gpu = (struct gpu){ gpus, index, g_strdup(address),
                         .processes = g_array_new(FALSE, FALSE, sizeof(struct gpu_process)) };
    g_ptr_array_add(gpus->all, gpu);
    return gpu;
}

static void take_reading(struct gpu *gpu, const struct gpu_facts *facts, struct round *round)
{
    if (!gpu->has_meter) {
        gpu->is_gauge = facts->energy_mj == GPU_UNKNOWN;
        gpu->has_meter = !gpu->is_gauge || facts->power_mw != GPU_UNKNOWN;
        round->has_new |= gpu->has_meter;
    }
    int64_t value = gpu->is_gauge ? facts->power_mw : facts->energy_mj;

    gpu->failure = value == GPU_UNKNOWN ? ENOTSUP : 0;
    gpu->reading = (struct meter_reading){ (uint64_t)value * UJ_PER_MJ, facts->time_ns };
}

static void take_processes(struct gpu *gpu, const struct gpu_facts *facts, const GArray *processes,
                           const struct round *round)
{
    int64_t span_ns = facts->time_ns - gpu->listed_ns;

    if (!gpu->listed_ns || !round->since_us || span_ns > SILENCE_MAX_NS) {
        g_array_set_size(gpu->processes, 0);
        span_ns = 0;
    }
    gpu->listed_ns = facts->list_failure ? 0 : facts->time_ns;
    gpu->gpus->lost += facts->list_failure != 0;
    if (facts->list_failure)
        return;
    struct gpu_report report =
        gpu_clients_report(gpu->number, facts, processes, gpu->processes, span_ns);

    g_array_append_val(gpu->gpus->reports, report);
}

/* Gives the number of GPUs. Called without the lock. */
static unsigned look_at(struct gpus *gpus, unsigned index, const GPtrArray *addresses,
                        struct round *round)
{
    g_autoptr(GArray) processes = g_array_new(FALSE, FALSE, sizeof(struct gpu_process));
    struct gpu_facts facts = { 0 };
    int failure = -opener_read_gpu(gpus->opener, index, round->since_us, &facts, processes);

    if (failure || facts.failure) {
        round->failure = failure ?: facts.failure;
        return facts.count;
    }
    if (!*facts.address)
        g_snprintf(facts.address, sizeof facts.address, "index %u", index);
    g_mutex_lock(&gpus->lock);
    struct gpu *gpu =
        find_gpu(gpus, facts.address, 0) ?: add_gpu(gpus, facts.address, index, addresses);

    gpu->round = round->number;
    round->answers++;
    take_reading(gpu, &facts, round);
    take_processes(gpu, &facts, processes, round);
    g_mutex_unlock(&gpus->lock);
    return facts.count;
}

static void look_at_all(struct gpus *gpus, struct round *round)
{
    gpus->asking_ns = clock_raw_ns();
    gpus->holds_driver = true;
    g_mutex_unlock(&gpus->lock);
    g_autoptr(GPtrArray) addresses = gpu_driver_list(gpus->sys_root);

    /* The library would load a driver that an administrator has just removed. */
    for (unsigned index = 0, count = addresses->len || gpus->is_unlisted; index < count; index++)
        count = look_at(gpus, index, addresses, round);
    if (round->has_new)
        gpus->found(gpus->data);
    g_mutex_lock(&gpus->lock);
    EACH_POINTER (struct gpu, gpu, gpus->all) {
        if (gpu->round != round->number)
            gpu->failure = round->failure;
    }
    gpus->is_unlisted &= gpus->all->len > 0;
    gpus->failure = round->answers ? 0 : round->failure;
    gpus->asked_ns = gpus->asking_ns;
    gpus->asking_ns = 0;
}

static void release(struct gpus *gpus)
{
    g_mutex_unlock(&gpus->lock);
    opener_release_gpus(gpus->opener);
    g_mutex_lock(&gpus->lock);
    gpus->holds_driver = false;
}

static void wait_for_beat(struct gpus *gpus, int64_t took_us, unsigned seconds)
{
    int64_t lead_us = MIN(LEAD_US + took_us * 3 / 2, LONGEST_LEAD_US);
    int64_t wait_us = G_USEC_PER_SEC - (g_get_real_time() + lead_us) % G_USEC_PER_SEC;
    /* The lead changes, which must not bring the same beat again. */
    int64_t due_us = g_get_monotonic_time() + wait_us +
                     (seconds - 1 + (wait_us < G_USEC_PER_SEC / 5)) * G_USEC_PER_SEC;

    while (!gpus->is_hurried && g_cond_wait_until(&gpus->changed, &gpus->lock, due_us))
        continue;
}

static void *keep_looking(void *data)
{
    struct gpus *gpus = data;
    unsigned number = 0, retry_s = 1;
    uint64_t since_us = 0;

    g_mutex_lock(&gpus->lock);
    for (;;) {
        struct round round = { ++number, since_us, ENXIO };
        int64_t began_us = g_get_real_time();

        gpus->is_hurried = false;
        if (!gpus->is_paused)
            look_at_all(gpus, &round);
        /* A new process also loads the library of a new driver. */
        if (!round.answers && gpus->holds_driver)
            release(gpus);
        g_cond_broadcast(&gpus->changed);
        /* The first round includes starting the library. */
        wait_for_beat(gpus, since_us ? MAX(g_get_real_time() - began_us, 0) : 0,
                      round.answers ? 1 : retry_s);
        retry_s = round.answers || gpus->is_hurried ? 1 : MIN(2 * retry_s, LONGEST_RETRY_S);
        since_us = round.answers ? began_us : 0;
    }
    return NULL;
}

static void start_if_present(struct gpus *gpus)
{
    g_autoptr(GPtrArray) addresses = gpu_driver_list(gpus->sys_root);
    bool is_unlisted =
        !addresses->len && !gpus->has_searched && gpu_driver_may_be_unlisted(gpus->sys_root);

    gpus->has_searched = true;
    if (!addresses->len && !is_unlisted)
        return;
    g_mutex_lock(&gpus->lock);
    gpus->is_unlisted = is_unlisted;
    gpus->failure = EAGAIN;
    g_autoptr(GThread) thread = g_thread_try_new("gpus", keep_looking, gpus, NULL);

    gpus->has_thread = thread;
    g_mutex_unlock(&gpus->lock);
}

static void find_meters(struct meter_site *site, GPtrArray *offers)
{
    struct gpus *gpus = site->gpus;

    if (!gpus)
        return;
    if (!gpus->has_thread)
        start_if_present(gpus);
    g_mutex_lock(&gpus->lock);
    EACH_POINTER (struct gpu, gpu, gpus->all) {
        if (!gpu->has_meter)
            continue;
        g_autofree char *name = g_strdup_printf("gpu-%d", gpu->number);
        struct meter *meter = meter_offer(offers, name, gpu->address);

        meter->domain.is_gauge = gpu->is_gauge;
        meter->domain.resolution_uj = UJ_PER_MJ;
        meter->update_ns = NS_PER_S;
        meter->memory[0] = (uintptr_t)gpu;
    }
    g_mutex_unlock(&gpus->lock);
}

static int open_meter(struct meter *meter, struct meter_site *site)
{
    return 0;
}

static int read_meter(struct meter *meter, struct meter_reading *reading)
{
    struct gpu *gpu = (struct gpu *)(uintptr_t)meter->memory[0];
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&gpu->gpus->lock);

    *reading = gpu->reading;
    reading->is_stale = clock_raw_ns() - reading->time_ns > SILENCE_MAX_NS / 2;
    return gpu->failure == ENXIO ? -ENODEV : -gpu->failure;
}

static void close_meter(struct meter *meter)
{
}

const struct meter_source nvml_source = {
    .name = "nvml",
    .holds_devices = true,
    .dir = GPU_DRIVER_DIR,
    .find = find_meters,
    .open = open_meter,
    .read = read_meter,
    .close = close_meter,
};

static int choose_failure(const struct gpus *gpus)
{
    if (gpus->is_paused && gpus->has_thread)
        return EBUSY;
    return gpus->asking_ns && clock_raw_ns() - gpus->asking_ns > SILENCE_MAX_NS ? ETIMEDOUT
                                                                                : gpus->failure;
}

struct source_row gpus_take(struct gpus *gpus, GArray *reports, int64_t *lost)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&gpus->lock);
    int failure = choose_failure(gpus);

    g_array_append_vals(reports, gpus->reports->data, gpus->reports->len);
    g_array_set_size(gpus->reports, 0);
    EACH_POINTER (struct gpu, gpu, gpus->all)
        *lost += failure || (gpu->failure && gpu->failure != ENOTSUP);
    *lost += gpus->lost;
    gpus->lost = 0;
    return (struct source_row){ "gpus", failure ? gpu_driver_explain(failure) : "through NVML",
                                !failure };
}

static void hurry(struct gpus *gpus)
{
    gpus->is_hurried = true;
    g_cond_broadcast(&gpus->changed);
}

void gpus_finish(struct gpus *gpus)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&gpus->lock);
    int64_t deadline_us = g_get_monotonic_time() + LAST_LOOK_PATIENCE_US;
    uint64_t end_ns = clock_raw_ns();

    if (choose_failure(gpus))
        return;
    hurry(gpus);
    while (gpus->asked_ns < end_ns && g_cond_wait_until(&gpus->changed, &gpus->lock, deadline_us))
        continue;
}

bool gpus_pause(struct gpus *gpus, bool is_paused, uint64_t patience_ns)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&gpus->lock);
    int64_t deadline_us = g_get_monotonic_time() + patience_ns / NS_PER_US;

    if (gpus->is_paused != is_paused)
        hurry(gpus);
    gpus->is_paused = is_paused;
    while (is_paused && gpus->holds_driver &&
           g_cond_wait_until(&gpus->changed, &gpus->lock, deadline_us))
        continue;
    return !is_paused || !gpus->holds_driver;
}
