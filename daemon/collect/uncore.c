#include "collect/uncore.h"

#include <linux/perf_event.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "collect/clocks.h"
#include "collect/cpu_list.h"
#include "collect/event_sysfs.h"
#include "collect/refusal.h"
#include "model/each.h"
#include "model/error.h"
#include "model/formula.h"

/* So that the readings are in when the window closes. Each waits for another CPU to answer. */
#define LEAD_NS (15 * NS_PER_MS)
#define MAX_COUNTERS 1024

struct channel {
    struct uncore_event event;
    int fd;
    struct uncore_reading last;
};

struct uncore {
    const GArray *events;
    GMutex reading; /* guards the next five, and is held while counters are opened or read */
    struct opener *opener;
    bool is_paused;
    GArray *channels; /* NULL while they are closed */
    uint64_t read_ns;
    bool has_start; /* every channel's last reading is from read_ns */
    GMutex result;  /* guards the next one; never held across a wait */
    struct memory_row pending;
};

/* Gives 0 for a unit that is no size. */
static double unit_bytes(const char *unit)
{
    static const struct {
        const char *name;
        double size_bytes;
    } units[] = { { "B", 1 },        { "Bytes", 1 },    { "KiB", 0x1p10 },
                  { "MiB", 0x1p20 }, { "GiB", 0x1p30 }, { "MB", 1e6 } };

    for (size_t i = 0; i < G_N_ELEMENTS(units); i++) {
        if (g_ascii_strcasecmp(units[i].name, unit) == 0)
            return units[i].size_bytes;
    }
    return 0;
}

bool uncore_resolve(const char *sys_root, const char *text, enum memory_way way, GArray *events,
                    GError **error)
{
    const char *name = text;
    double weight = formula_take_weight(&name);
    g_autoptr(GArray) instances = event_sysfs_resolve(sys_root, name, error);

    if (!instances)
        return false;
    EACH (struct sysfs_event, instance, instances) {
        struct uncore_event event = {
            instance->spec, .way = way,
            .count_bytes = name != text ? weight : instance->scale * unit_bytes(instance->unit)
        };

        if (!*instance->cpumask)
            return error_set(error, ERROR_INVALID, "%s is not on a PMU that counts for a socket",
                             event.spec.name);
        if (!(event.count_bytes > 0 && event.count_bytes <= 0x1p30))
            return error_set(
                error, ERROR_INVALID,
                "the bytes in one count are not known; write them first, as in 64 * %s",
                event.spec.name);
        /* Any other CPU of a socket would count the same again. */
        g_autoptr(GArray) cpus = cpu_list_parse(instance->cpumask);

        EACH (uint16_t, cpu, cpus) {
            event.cpu = *cpu;
            g_array_append_val(events, event);
        }
    }
    return events->len <= MAX_COUNTERS ||
           error_set(error, ERROR_INVALID, "more than %d counters of memory traffic", MAX_COUNTERS);
}

static void close_channel(void *channel)
{
    close(((struct channel *)channel)->fd);
}

static GArray *open_channels(struct opener *opener, const GArray *events, GError **error)
{
    g_autoptr(GArray) channels = g_array_new(false, false, sizeof(struct channel));

    g_array_set_clear_func(channels, close_channel);
    EACH (struct uncore_event, event, events) {
        struct opener_event request = { event->spec, event->cpu, .pid = -1 };
        struct channel channel = { *event, opener_open_event(opener, &request) };

        if (channel.fd < 0) {
            g_autofree char *refusal = refusal_explain(&request, -channel.fd);

            error_set(error, ERROR_DENIED, "cannot count %s: %s", event->spec.name, refusal);
            return NULL;
        }
        ioctl(channel.fd, PERF_EVENT_IOC_ENABLE, 0);
        g_array_append_val(channels, channel);
    }
    return g_steal_pointer(&channels);
}

bool uncore_try(struct opener *opener, const GArray *events, GError **error)
{
    g_autoptr(GArray) channels = open_channels(opener, events, error);

    return channels != NULL;
}

bool uncore_count_between(const struct uncore_reading *before, const struct uncore_reading *after,
                          double *count)
{
    if (after->running_ns <= before->running_ns || after->count < before->count)
        return false;
    *count = (double)(after->count - before->count) *
             (double)(after->enabled_ns - before->enabled_ns) /
             (double)(after->running_ns - before->running_ns);
    return true;
}

/* A sum without one controller would look like less traffic, so that time is left out whole. */
static void read_all(struct uncore *uncore)
{
    double bytes[MEMORY_WAYS] = { 0 };
    uint64_t now_ns = clock_raw_ns(), span_ns = now_ns - uncore->read_ns;
    bool is_whole = uncore->has_start;

    uncore->has_start = true;
    uncore->read_ns = now_ns;
    EACH (struct channel, channel, uncore->channels) {
        struct uncore_reading reading = channel->last;
        double count = 0;

        uncore->has_start &= read(channel->fd, &reading, sizeof reading) == sizeof reading;
        is_whole &= uncore_count_between(&channel->last, &reading, &count);
        bytes[channel->event.way] += count * channel->event.count_bytes;
        channel->last = reading;
    }
    g_mutex_lock(&uncore->result);
    uncore->pending.span_ns += is_whole ? span_ns : 0;
    for (enum memory_way way = 0; is_whole && way < MEMORY_WAYS; way++)
        uncore->pending.bytes[way] += (int64_t)MIN(bytes[way], 0x1p50);
    g_mutex_unlock(&uncore->result);
}

static void look(struct uncore *uncore)
{
    g_mutex_lock(&uncore->reading);
    if (!uncore->channels && !uncore->is_paused)
        uncore->channels = open_channels(uncore->opener, uncore->events, NULL);
    if (uncore->channels)
        read_all(uncore);
    g_mutex_unlock(&uncore->reading);
}

static void *keep_reading(void *uncore)
{
    for (;;) {
        g_usleep((NS_PER_S - (clock_read_ns(CLOCK_REALTIME) + LEAD_NS) % NS_PER_S) / NS_PER_US + 1);
        look(uncore);
    }
    return NULL;
}

struct uncore *uncore_new(struct opener *opener, const GArray *events, bool is_paused,
                          GError **error)
{
    GArray *channels = is_paused ? NULL : open_channels(opener, events, error);

    if (!channels && !is_paused)
        return NULL;
    struct uncore *uncore = g_new(struct uncore, 1);

    *uncore = (struct uncore){
        .events = g_array_ref((GArray *)events),
        .opener = opener_clone(opener),
        .is_paused = is_paused,
        .channels = channels,
        .pending.has_ways = g_array_index(events, struct uncore_event, 0).way != MEMORY_EITHER,
    };
    g_mutex_init(&uncore->reading);
    g_mutex_init(&uncore->result);
    look(uncore);
    g_thread_unref(g_thread_new("uncore", keep_reading, uncore));
    return uncore;
}

void uncore_pause(struct uncore *uncore, bool is_paused)
{
    g_mutex_lock(&uncore->reading);
    uncore->is_paused = is_paused;
    if (is_paused) {
        g_clear_pointer(&uncore->channels, g_array_unref);
        uncore->has_start = false;
    }
    g_mutex_unlock(&uncore->reading);
}

void uncore_close_window(struct uncore *uncore, struct window *window, bool is_last)
{
    if (is_last)
        look(uncore);
    g_mutex_lock(&uncore->result);
    window->memory = uncore->pending;
    uncore->pending = (struct memory_row){ .has_ways = window->memory.has_ways };
    g_mutex_unlock(&uncore->result);
}
