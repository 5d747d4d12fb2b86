/* The energy counters of class/powercap, which are RAPL's on Intel and AMD alike. */
#include <string.h>

#include "collect/meter_file.h"
#include "model/each.h"

#define CLASS_DIR "class/powercap"
#define ZONE_NUMBERS "(:[0-9a-f]+){1,2}$"

static char *read_name(const struct meter_site *site, const char *zone)
{
    g_autofree char *dir = g_build_filename(CLASS_DIR, zone, NULL);

    return meter_file_text(site, dir, "name");
}

/* The numbers in a zone's directory are not its socket, so only names count. */
static char *read_domain(const struct meter_site *site, const char *zone)
{
    g_autofree char *parent = g_strndup(zone, strrchr(zone, ':') - zone);
    g_autofree char *name = read_name(site, zone);

    if (!name || !strchr(parent, ':'))
        return g_steal_pointer(&name);
    g_autofree char *parent_name = read_name(site, parent);

    return g_strconcat(parent_name ?: parent, "/", name, NULL);
}

static void offer_zones(struct meter_site *site, const char *pattern, GPtrArray *offers)
{
    g_autoptr(GPtrArray) zones = meter_file_list(site, CLASS_DIR, pattern);

    EACH_POINTER (char, zone, zones) {
        g_autofree char *dir = g_build_filename(CLASS_DIR, zone, NULL);
        g_autofree char *counter = g_build_filename(dir, "energy_uj", NULL);
        g_autofree char *domain = read_domain(site, zone);

        if (domain && meter_file_exists(site, dir, "energy_uj"))
            meter_offer(offers, domain, counter)->range_uj =
                meter_file_number(site, dir, "max_energy_range_uj", 0);
    }
}

/* intel-rapl comes first, since other interfaces offer its domains again. */
static void find(struct meter_site *site, GPtrArray *offers)
{
    offer_zones(site, "^intel-rapl" ZONE_NUMBERS, offers);
    offer_zones(site, "^(?!intel-rapl:)[a-z][a-z0-9-]*" ZONE_NUMBERS, offers);
}

const struct meter_source powercap_source = {
    .name = "powercap",
    .dir = CLASS_DIR,
    .find = find,
    .open = meter_file_open,
    .read = meter_file_read,
    .close = meter_file_close,
};
