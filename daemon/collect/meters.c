#include "collect/meters.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "collect/clocks.h"
#include "collect/meter.h"
#include "collect/powercap.h"
#include "model/each.h"

/* So that the readings are in when the window closes, even if every CPU is busy. */
#define LEAD_NS (15 * NS_PER_MS)

struct channel {
    struct meter meter;
    char *zone;
    int fd;
};

struct meters {
    struct opener *opener;
    bool reads_node_busy;
    GMutex reading; /* held while a file is read */
    GMutex results; /* guards the meters' steps and the fields below; never held across a wait */
    GArray *channels;
    int64_t lost, node_busy_ns, taken_busy_ns;
};

static bool read_channel(struct meters *meters, struct channel *channel, uint64_t *count_uj)
{
    struct stat status;

    /* A zone that went with its package's last CPU comes back as another file. */
    for (int attempt = 0; attempt < 3; attempt++) {
        if (channel->fd >= 0 && fstat(channel->fd, &status) == 0 && status.st_nlink &&
            powercap_read_uj(channel->fd, count_uj, NULL))
            return true;
        if (channel->fd >= 0)
            close(channel->fd);
        channel->fd = opener_open_meter(meters->opener, channel->zone);
    }
    return false;
}

static int64_t read_node_busy_ns(void)
{
    g_autofree char *text = NULL;
    g_auto(GStrv) fields = NULL;
    int64_t ticks = 0;

    if (!g_file_get_contents("/proc/stat", &text, NULL, NULL))
        return 0;
    /* cpu  user nice system idle iowait irq softirq */
    fields = g_strsplit(g_strchug(text + strlen("cpu")), " ", 8);
    for (int i = 0; i < 7 && fields[i]; i++)
        ticks += i == 3 || i == 4 ? 0 : g_ascii_strtoll(fields[i], NULL, 10);
    return ticks * (NS_PER_S / sysconf(_SC_CLK_TCK));
}

static void read_all(struct meters *meters)
{
    g_mutex_lock(&meters->reading);
    EACH (struct channel, channel, meters->channels) {
        uint64_t count_uj = 0;
        bool is_read = read_channel(meters, channel, &count_uj);

        g_mutex_lock(&meters->results);
        meters->lost += !is_read || !meter_add_reading(&channel->meter, count_uj, clock_raw_ns());
        g_mutex_unlock(&meters->results);
    }
    int64_t busy_ns = meters->reads_node_busy ? read_node_busy_ns() : 0;

    g_mutex_lock(&meters->results);
    meters->node_busy_ns = busy_ns;
    g_mutex_unlock(&meters->results);
    g_mutex_unlock(&meters->reading);
}

static void *keep_reading(void *meters)
{
    for (;;) {
        g_usleep((NS_PER_S - (clock_read_ns(CLOCK_REALTIME) + LEAD_NS) % NS_PER_S) / NS_PER_US + 1);
        read_all(meters);
    }
    return NULL;
}

/* Returns the domains' names or, with none, why. */
static char *open_channels(struct meters *meters, const char *sys_root)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GPtrArray) zones = powercap_find(sys_root, &error);
    GString *names;
    int failure = 0;

    if (!zones)
        return g_strdup(error->message);
    names = g_string_new(NULL);
    EACH_POINTER (struct powercap_zone, zone, zones) {
        struct domain *domain = g_new(struct domain, 1);

        *domain = (struct domain){ g_intern_string(zone->domain), "powercap", zone->in_total,
                                   .gpu = GPU_NONE };
        struct channel channel = {
            { { domain }, zone->range_uj },
            .fd = opener_open_meter(meters->opener, zone->zone),
        };

        if (channel.fd < 0) {
            failure = -channel.fd;
            continue;
        }
        channel.zone = g_strdup(zone->zone);
        g_array_append_val(meters->channels, channel);
        g_string_append_printf(names, "%s%s", names->len ? ", " : "powercap: ", zone->domain);
    }
    if (!names->len)
        g_string_printf(names, "the energy meters cannot be read (%s); only root may, by default",
                        g_strerror(failure));
    return g_string_free(names, FALSE);
}

struct meters *meters_new(const struct opener *opener, const char *sys_root, bool reads_node_busy,
                          GArray *sources)
{
    g_autofree struct meters *meters = g_new0(struct meters, 1);
    g_autofree char *detail = NULL;

    meters->opener = opener_clone(opener);
    meters->reads_node_busy = reads_node_busy;
    meters->channels = g_array_new(FALSE, FALSE, sizeof(struct channel));
    detail = open_channels(meters, sys_root);
    g_array_append_val(
        sources, ((struct source_row){ "energy", g_intern_string(detail), meters->channels->len }));
    if (!meters->channels->len) {
        g_array_unref(meters->channels);
        opener_free(meters->opener);
        return NULL;
    }
    g_mutex_init(&meters->reading);
    g_mutex_init(&meters->results);
    read_all(meters);
    meters->taken_busy_ns = meters->node_busy_ns;
    g_thread_unref(g_thread_new("meters", keep_reading, meters));
    return g_steal_pointer(&meters);
}

void meters_close_window(struct meters *meters, struct batch *batch, bool is_last)
{
    if (is_last)
        read_all(meters);
    g_mutex_lock(&meters->results);
    EACH (struct channel, channel, meters->channels) {
        struct meter_step *step = &channel->meter.pending;

        if (step->end_ns)
            g_array_append_val(batch->meter_steps, *step);
        *step = (struct meter_step){ step->domain };
    }
    window_add_loss(batch->window, 0, LOSS_METER_READINGS, meters->lost);
    batch->node_busy_ns = meters->node_busy_ns - meters->taken_busy_ns;
    meters->taken_busy_ns = meters->node_busy_ns;
    meters->lost = 0;
    g_mutex_unlock(&meters->results);
}
