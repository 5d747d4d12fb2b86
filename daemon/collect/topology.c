#include "collect/topology.h"

#include <stdlib.h>
#include <string.h>

#include "collect/meter_file.h"
#include "model/each.h"

#define CPU_DIR "devices/system/cpu"
/* More than a node has. */
#define SOCKETS_MAX 32

/* Arm's firmware gives a package any number, while its meters count the sockets from 0. */
static void number_sockets(GArray *places)
{
    g_autoptr(GHashTable) sockets = g_hash_table_new(NULL, NULL);

    EACH (struct cpu_place, place, places) {
        void *id = GINT_TO_POINTER(place->package);

        if (!g_hash_table_contains(sockets, id))
            g_hash_table_insert(sockets, id, GUINT_TO_POINTER(g_hash_table_size(sockets)));
        place->package = GPOINTER_TO_INT(g_hash_table_lookup(sockets, id));
    }
}

GArray *topology_read(const struct meter_site *site)
{
    g_autoptr(GPtrArray) names = meter_file_list(site, CPU_DIR, "^cpu[0-9]{1,4}$");
    GArray *places = g_array_new(FALSE, FALSE, sizeof(struct cpu_place));
    bool has_sockets = true;

    EACH_POINTER (char, name, names) {
        g_autofree char *dir = g_build_filename(CPU_DIR, name, "topology", NULL);
        struct cpu_place place = {
            strtoul(name + strlen("cpu"), NULL, 10),
            (int)meter_file_number(site, dir, "physical_package_id", TOPOLOGY_ANY),
            (int)meter_file_number(site, dir, "die_id", 0),
        };

        has_sockets &= place.package < SOCKETS_MAX;
        if (place.package >= 0)
            g_array_append_val(places, place);
    }
    if (!has_sockets)
        number_sockets(places);
    return places;
}

GArray *topology_cpus(const GArray *topology, int package, int die)
{
    g_autoptr(GArray) cpus = g_array_new(FALSE, FALSE, sizeof(uint16_t));

    EACH (struct cpu_place, place, topology) {
        if (place->package == package && (die == TOPOLOGY_ANY || place->die == die))
            g_array_append_val(cpus, place->cpu);
    }
    return cpus->len ? g_steal_pointer(&cpus) : NULL;
}
