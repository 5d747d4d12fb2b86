/* The energy and power channels of class/hwmon. */
#include <stdlib.h>
#include <string.h>

#include "collect/meter_file.h"
#include "model/each.h"
#include "model/units.h"

#define CLASS_DIR "class/hwmon"
#define READING_PATTERN "^(energy[0-9]+_input|power[0-9]+_(input|average))$"
/* Few chips say how often they measure, and asking one can take a slow bus. */
#define GAUGE_UPDATE_MS 100

/* A channel whose chip and label match covers what the name says, with N for its socket. */
static const struct known {
    const char *chip, *label_start, *name; /* without a name, it is left out */
} known[] = {
    { "amd_energy", "Esocket", "package-N" },
    /* There are hundreds, all inside their sockets. */
    { "amd_energy", "Ecore", NULL },
    /* One chip for each socket, in their order. */
    { "amd_hsmp_hwmon", "", "package-N" },
    { NULL, "Module Power Socket ", "module-N" },
    { NULL, "Grace Power Socket ", "package-N" },
    { NULL, "CPU Power Socket ", "package-N/cpu" },
    { NULL, "SysIO Power Socket ", "package-N/sysio" },
};

struct chip {
    const struct meter_site *site;
    const char *dir, *name;
    unsigned number; /* among those of its name */
};

static char *read_attribute(const struct chip *chip, const char *channel, const char *attribute)
{
    g_autofree char *name = g_strconcat(channel, "_", attribute, NULL);

    return meter_file_text(chip->site, chip->dir, name);
}

static bool is_usable(const struct chip *chip, const char *channel, const char *attribute)
{
    g_autofree char *name = g_strconcat(channel, "_", attribute, NULL);
    g_autofree char *enable = read_attribute(chip, channel, "enable");

    return g_strcmp0(enable, "0") != 0 && meter_file_exists(chip->site, chip->dir, name);
}

/* A channel's energy is best, and then the power of the moment, since an average may be minutes'.
 */
static bool is_best_reading(const struct chip *chip, const char *channel, const char *attribute)
{
    if (!is_usable(chip, channel, attribute))
        return false;
    if (g_str_has_prefix(channel, "energy"))
        return true;
    g_autofree char *counter = g_strconcat("energy", channel + strlen("power"), NULL);

    return !is_usable(chip, counter, "input") &&
           (g_str_equal(attribute, "input") || !is_usable(chip, channel, "input"));
}

static const struct known *find_known(const struct chip *chip, const char *label)
{
    for (const struct known *row = known; row < known + G_N_ELEMENTS(known); row++)
        if ((!row->chip || g_str_equal(row->chip, chip->name)) &&
            g_str_has_prefix(label, row->label_start))
            return row;
    return NULL;
}

static bool is_offered(const GPtrArray *offers, const char *name)
{
    EACH_POINTER (struct meter, meter, offers) {
        if (g_str_equal(meter->domain.name, name))
            return true;
    }
    return false;
}

static char *name_channel(const struct chip *chip, const char *channel, const GPtrArray *offers)
{
    g_autofree char *label =
        read_attribute(chip, channel, "label") ?: read_attribute(chip, channel, "oem_info");
    const char *text = label ?: "";
    const struct known *row = find_known(chip, text);

    if (row && !row->name)
        return NULL;
    if (row) {
        const char *mark = strchr(row->name, 'N');
        unsigned long socket =
            *row->label_start ? strtoul(text + strlen(row->label_start), NULL, 10) : chip->number;

        return g_strdup_printf("%.*s%lu%s", (int)(mark - row->name), row->name, socket, mark + 1);
    }
    GString *name = g_string_new("hwmon/");

    g_string_append_printf(name, chip->number ? "%s.%u" : "%s", chip->name, chip->number);
    g_string_append_printf(name, "/%s", label ?: channel);
    if (is_offered(offers, name->str))
        g_string_append_printf(name, ".%s", channel);
    return g_string_free(name, FALSE);
}

static void offer_reading(const struct chip *chip, const char *file, GPtrArray *offers)
{
    const char *attribute = strchr(file, '_') + 1;
    g_autofree char *channel = g_strndup(file, attribute - 1 - file);
    g_autofree char *name = name_channel(chip, channel, offers);
    g_autofree char *path = g_build_filename(chip->dir, file, NULL);
    g_autofree char *interval = g_strconcat(channel, "_average_interval", NULL);

    if (!name || !is_best_reading(chip, channel, attribute))
        return;
    struct meter *meter = meter_offer(offers, name, path);

    if (g_str_has_prefix(channel, "energy"))
        return;
    uint64_t update_ms = meter_file_number(chip->site, chip->dir, interval, GAUGE_UPDATE_MS);

    meter->domain.is_gauge = true;
    meter->is_average = g_str_equal(attribute, "average");
    meter->update_ns = MIN(update_ms, 1000) * NS_PER_MS;
}

/* ACPI's meters keep their files, and even their name, with their device. */
static void offer_chip(const struct meter_site *site, const char *entry, GHashTable *counts,
                       GPtrArray *offers)
{
    g_autofree char *own_dir = g_build_filename(CLASS_DIR, entry, NULL);
    g_autofree char *device_dir = g_build_filename(own_dir, "device", NULL);
    g_autofree char *own_name = meter_file_text(site, own_dir, "name");
    g_autofree char *device_name = own_name ? NULL : meter_file_text(site, device_dir, "name");
    struct chip chip = { site, own_dir, g_intern_string(own_name ?: device_name ?: entry) };
    g_autoptr(GPtrArray) files = meter_file_list(site, own_dir, READING_PATTERN);

    if (!files->len) {
        g_ptr_array_unref(files);
        files = meter_file_list(site, chip.dir = device_dir, READING_PATTERN);
    }
    chip.number = GPOINTER_TO_UINT(g_hash_table_lookup(counts, chip.name));
    g_hash_table_insert(counts, (char *)chip.name, GUINT_TO_POINTER(chip.number + 1));
    EACH_POINTER (char, file, files)
        offer_reading(&chip, file, offers);
}

static void find(struct meter_site *site, GPtrArray *offers)
{
    g_autoptr(GPtrArray) entries = meter_file_list(site, CLASS_DIR, "^hwmon[0-9]+$");
    g_autoptr(GHashTable) counts = g_hash_table_new(NULL, NULL);

    EACH_POINTER (char, entry, entries)
        offer_chip(site, entry, counts, offers);
}

const struct meter_source hwmon_source = {
    .name = "hwmon",
    .dir = CLASS_DIR,
    .find = find,
    .open = meter_file_open,
    .read = meter_file_read,
    .close = meter_file_close,
};
