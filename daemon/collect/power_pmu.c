/* RAPL through perf's `power` PMU, whose counts the kernel keeps from wrapping. */
#include <linux/perf_event.h>
#include <stdlib.h>
#include <sys/ioctl.h>

#include "collect/cpu_list.h"
#include "collect/meter_file.h"
#include "collect/topology.h"
#include "model/each.h"
#include "model/units.h"
#include "opener/descriptor.h"

#define PMU_DIR "bus/event_source/devices/power"
#define EVENTS_DIR PMU_DIR "/events"

enum memory {
    MEMORY_TYPE,
    MEMORY_CONFIG,
    MEMORY_RUNNING_NS,
    MEMORY_OPENINGS
};

static const struct {
    const char *event, *part; /* NULL for the platform's, which is one however many CPUs read it */
} events[] = {
    { "energy-pkg", "" },      { "energy-cores", "/core" }, { "energy-gpu", "/uncore" },
    { "energy-ram", "/dram" }, { "energy-psys", NULL },
};

/* Any CPU would read its package's register, so only the PMU's own are used. Without a topology,
 * each is taken for a package. */
static GArray *read_readers(const struct meter_site *site)
{
    g_autofree char *mask = meter_file_text(site, PMU_DIR, "cpumask");
    g_autoptr(GArray) cpus = cpu_list_parse(mask ?: "");
    g_autoptr(GArray) topology = topology_read(site);
    GArray *readers = g_array_new(FALSE, FALSE, sizeof(struct cpu_place));

    EACH (uint16_t, cpu, cpus) {
        struct cpu_place reader = { *cpu, readers->len };

        EACH (struct cpu_place, place, topology)
            reader = place->cpu == *cpu ? *place : reader;
        g_array_append_val(readers, reader);
    }
    return readers;
}

static char *name_package(const GArray *readers, const struct cpu_place *reader)
{
    EACH (struct cpu_place, other, readers) {
        if (other != reader && other->package == reader->package)
            return g_strdup_printf("package-%d-die-%d", reader->package, reader->die);
    }
    return g_strdup_printf("package-%d", reader->package);
}

static void offer_event(struct meter_site *site, const char *event, const char *name, uint16_t cpu,
                        GPtrArray *offers)
{
    g_autofree char *scale_name = g_strconcat(event, ".scale", NULL);
    g_autofree char *terms = meter_file_text(site, EVENTS_DIR, event);
    g_autofree char *scale = meter_file_text(site, EVENTS_DIR, scale_name);
    g_autofree char *where = g_strdup_printf("power/%s/ on CPU %u", event, cpu);
    uint64_t type = meter_file_number(site, PMU_DIR, "type", UINT64_MAX);
    double count_uj = scale ? g_ascii_strtod(scale, NULL) * UJ_PER_J : 0;

    if (!terms || !g_str_has_prefix(terms, "event=") || !(count_uj > 0) || type > UINT32_MAX)
        return;
    struct meter *meter = meter_offer(offers, name, where);

    meter->index = cpu;
    meter->scale = count_uj;
    meter->range_uj = count_uj < 0.5 ? count_uj * 0x1p64 : 0;
    meter->memory[MEMORY_TYPE] = type;
    meter->memory[MEMORY_CONFIG] = g_ascii_strtoull(terms + sizeof "event", NULL, 0);
}

static void find(struct meter_site *site, GPtrArray *offers)
{
    if (!meter_file_exists(site, PMU_DIR, "type"))
        return;
    g_autoptr(GArray) readers = read_readers(site);

    EACH (struct cpu_place, reader, readers) {
        g_autofree char *package = name_package(readers, reader);

        for (size_t i = 0; i < G_N_ELEMENTS(events); i++) {
            g_autofree char *name = g_strconcat(package, events[i].part, NULL);

            if (events[i].part || reader == (void *)readers->data)
                offer_event(site, events[i].event, events[i].part ? name : "psys", reader->cpu,
                            offers);
        }
    }
}

static int open_event(struct meter *meter, struct meter_site *site)
{
    struct opener_event event = {
        { .type = meter->memory[MEMORY_TYPE], .config = meter->memory[MEMORY_CONFIG] },
        .cpu = meter->index,
        .pid = -1,
    };

    meter->fd = opener_open_event(meter_site_lock(site), &event);
    meter_site_unlock(site);
    if (meter->fd < 0)
        return meter->fd;
    ioctl(meter->fd, PERF_EVENT_IOC_ENABLE, 0);
    meter->memory[MEMORY_RUNNING_NS] = UINT64_MAX;
    meter->memory[MEMORY_OPENINGS]++;
    return 0;
}

static int read_event(struct meter *meter, struct meter_reading *reading)
{
    struct {
        uint64_t count, enabled_ns, running_ns;
    } shown;

    /* An event stops for good when its package's last CPU goes offline. */
    if (read(meter->fd, &shown, sizeof shown) != sizeof shown ||
        shown.running_ns == meter->memory[MEMORY_RUNNING_NS])
        return -ENODEV;
    meter->memory[MEMORY_RUNNING_NS] = shown.running_ns;
    reading->value = shown.count * meter->scale;
    reading->life = meter->memory[MEMORY_OPENINGS];
    return 0;
}

const struct meter_source power_pmu_source = {
    .name = "perf",
    .dir = EVENTS_DIR,
    .find = find,
    .open = open_event,
    .read = read_event,
    .close = meter_file_close,
};
