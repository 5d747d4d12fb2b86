/* The pm_counters of HPE Cray nodes: whole joules and watts, about ten times a second. */
#include <stdlib.h>
#include <string.h>

#include "collect/clocks.h"
#include "collect/meter_file.h"
#include "model/each.h"
#include "opener/descriptor.h"

#define COUNTERS_DIR "cray/pm_counters"
#define SCAN_HZ 10
/* A value that is older than this many scans is stale. */
#define SCANS_LATE 3

enum memory {
    MEMORY_FRESHNESS_FD,
    MEMORY_STARTUP_FD,
    MEMORY_FRESHNESS,
    MEMORY_FRESH_NS
};

static char *name_part(const char *prefix)
{
    if (g_str_has_prefix(prefix, "accel"))
        return g_strdup_printf("gpu-%lu", strtoul(prefix + strlen("accel"), NULL, 10));
    return *prefix ? g_strdup_printf("node/%.*s", (int)strlen(prefix) - 1, prefix)
                   : g_strdup("node");
}

static void offer_files(struct meter_site *site, const char *quantity, GPtrArray *offers)
{
    g_autofree char *pattern = g_strdup_printf("^([a-z]+[0-9]*_)?%s$", quantity);
    g_autoptr(GPtrArray) files = meter_file_list(site, COUNTERS_DIR, pattern);
    uint64_t scan_hz = meter_file_number(site, COUNTERS_DIR, "raw_scan_hz", SCAN_HZ) ?: SCAN_HZ;

    EACH_POINTER (char, file, files) {
        g_autofree char *prefix = g_strndup(file, strlen(file) - strlen(quantity));
        g_autofree char *name = name_part(prefix);
        g_autofree char *path = g_build_filename(COUNTERS_DIR, file, NULL);
        struct meter *meter = meter_offer(offers, name, path);

        meter->domain.is_gauge = g_str_equal(quantity, "power");
        meter->domain.resolution_uj = meter->domain.is_gauge ? 1 : UJ_PER_J;
        meter->update_ns = NS_PER_S / scan_hz;
    }
}

/* A part's power is used only if it has no energy. */
static void find(struct meter_site *site, GPtrArray *offers)
{
    offer_files(site, "energy", offers);
    offer_files(site, "power", offers);
}

static int open_counter(struct meter *meter, struct meter_site *site)
{
    int failure = meter_file_open(meter, site);

    if (failure)
        return failure;
    meter->memory[MEMORY_FRESHNESS_FD] = meter_file_open_path(site, COUNTERS_DIR "/freshness");
    meter->memory[MEMORY_STARTUP_FD] = meter_file_open_path(site, COUNTERS_DIR "/startup");
    return 0;
}

static void close_counter(struct meter *meter)
{
    descriptor_clear(&(Descriptor){ (int)meter->memory[MEMORY_FRESHNESS_FD] });
    descriptor_clear(&(Descriptor){ (int)meter->memory[MEMORY_STARTUP_FD] });
    meter_file_close(meter);
}

/* Leaves the value alone on a node that has no such file. */
static int read_beside(const struct meter *meter, enum memory fd, uint64_t *value)
{
    char rest[METER_TEXT_BYTES];
    bool has_newline = meter->has_newline;

    return (int)meter->memory[fd] < 0
               ? 0
               : meter_file_read_line((int)meter->memory[fd], &has_newline, value, rest);
}

/* The controller stamps a value by its own clock, which is of use only if it agrees with ours. */
static uint64_t time_of_stamp_ns(const struct meter *meter, const char *stamp, uint64_t now_ns)
{
    uint64_t age_ns = clock_read_ns(CLOCK_REALTIME) - g_ascii_strtoull(stamp, NULL, 10) * NS_PER_US;

    return age_ns < SCANS_LATE * meter->update_ns ? now_ns - age_ns : 0;
}

/* "1360621494 J 1734094386309238 us", or the same without the time. */
static int read_counter(struct meter *meter, struct meter_reading *reading)
{
    const char *unit = meter->domain.is_gauge ? " W" : " J";
    uint64_t now_ns = clock_raw_ns(), freshness = now_ns, whole = 0;
    char rest[METER_TEXT_BYTES] = "";
    int failure = meter_file_read_line(meter->fd, &meter->has_newline, &whole, rest);

    failure = failure ?: read_beside(meter, MEMORY_FRESHNESS_FD, &freshness);
    failure = failure ?: read_beside(meter, MEMORY_STARTUP_FD, &reading->life);
    if (failure || !g_str_has_prefix(rest, unit) || whole > INT64_MAX / UJ_PER_J)
        return failure ?: -EBADMSG;
    if (freshness != meter->memory[MEMORY_FRESHNESS] || !meter->memory[MEMORY_FRESH_NS])
        meter->memory[MEMORY_FRESH_NS] = now_ns;
    meter->memory[MEMORY_FRESHNESS] = freshness;
    reading->is_stale = now_ns - meter->memory[MEMORY_FRESH_NS] > SCANS_LATE * meter->update_ns;
    reading->value = whole * UJ_PER_J;
    reading->time_ns = time_of_stamp_ns(meter, rest + strlen(unit), now_ns);
    return 0;
}

const struct meter_source cray_source = {
    .name = "cray",
    .dir = COUNTERS_DIR,
    .find = find,
    .open = open_counter,
    .read = read_counter,
    .close = close_counter,
};
