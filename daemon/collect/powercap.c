/* Lists powercap's zones, and decides which of them add up to the node's energy. */
#include "collect/powercap.h"

#include <string.h>
#include <unistd.h>

#include "model/error.h"

#define ZONE_PATTERN "\\A[a-z][a-z0-9-]*(:[0-9a-f]+){1,2}\\z"
/* A package contains its core and uncore, but not its dram. What psys covers varies. */
#define IN_TOTAL_PATTERN "\\Apackage-[0-9]+(-die-[0-9]+)?(/dram)?\\z"

static void zone_free(void *data)
{
    struct powercap_zone *zone = data;

    g_free(zone->zone);
    g_free(zone->domain);
    g_free(zone);
}

static char *read_attribute(const char *class_dir, const char *zone, const char *attribute)
{
    g_autofree char *path = g_build_filename(class_dir, zone, attribute, NULL);
    g_autofree char *text = NULL;

    if (!g_file_get_contents(path, &text, NULL, NULL) || !*g_strstrip(text))
        return NULL;
    return g_utf8_make_valid(text, -1);
}

/* The numbers in a zone's directory are not its socket, so only names count. */
static char *read_domain(const char *class_dir, const char *zone)
{
    g_autofree char *parent = g_strndup(zone, strrchr(zone, ':') - zone);
    g_autofree char *name = read_attribute(class_dir, zone, "name");

    if (!name || !strchr(parent, ':'))
        return g_steal_pointer(&name);
    g_autofree char *parent_name = read_attribute(class_dir, parent, "name");

    return g_strconcat(parent_name ? parent_name : parent, "/", name, NULL);
}

static struct powercap_zone *read_zone(const char *class_dir, const char *name)
{
    g_autofree char *counter = g_build_filename(class_dir, name, "energy_uj", NULL);
    g_autofree char *range = read_attribute(class_dir, name, "max_energy_range_uj");
    g_autofree char *domain = read_domain(class_dir, name);
    guint64 range_uj = 0;

    if (!domain || !g_file_test(counter, G_FILE_TEST_EXISTS))
        return NULL;
    if (range)
        g_ascii_string_to_unsigned(range, 10, 0, G_MAXUINT64, &range_uj, NULL);
    struct powercap_zone *zone = g_new0(struct powercap_zone, 1);

    zone->zone = g_strdup(name);
    zone->in_total = g_regex_match_simple(IN_TOTAL_PATTERN, domain, 0, 0);
    zone->domain = g_steal_pointer(&domain);
    zone->range_uj = range_uj;
    return zone;
}

/* Whether the domain is the other, or the whole package of which the other is one die. */
static bool covers(const char *domain, const char *other)
{
    size_t package_bytes = strcspn(domain, "/");

    return !strcmp(domain, other) || (!strncmp(domain, other, package_bytes) &&
                                      g_str_has_prefix(other + package_bytes, "-die-") &&
                                      !strcmp(domain + package_bytes, other + strcspn(other, "/")));
}

static bool is_repeat(const GPtrArray *zones, const struct powercap_zone *zone)
{
    for (guint i = 0; i < zones->len; i++)
        if (covers(zone->domain, ((struct powercap_zone *)zones->pdata[i])->domain))
            return true;
    return false;
}

/* intel-rapl comes first, since other interfaces offer its domains again. */
static int compare_names(const void *a, const void *b)
{
    const char *left = *(char *const *)a, *right = *(char *const *)b;
    int order = g_str_has_prefix(right, "intel-rapl:") - g_str_has_prefix(left, "intel-rapl:");

    return order ? order : strcmp(left, right);
}

GPtrArray *powercap_find(const char *sys_root, GError **error)
{
    g_autofree char *class_dir = g_build_filename(sys_root, "class", "powercap", NULL);
    g_autofree char *shown = g_utf8_make_valid(class_dir, -1);
    g_autoptr(GPtrArray) zones = g_ptr_array_new_with_free_func(zone_free);
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GError) failure = NULL;
    g_autoptr(GDir) dir = g_dir_open(class_dir, 0, &failure);

    if (!dir && !g_error_matches(failure, G_FILE_ERROR, G_FILE_ERROR_NOENT)) {
        error_set(error, ERROR_FAILED, "no energy meter: %s", failure->message);
        return NULL;
    }
    for (const char *name; dir && (name = g_dir_read_name(dir));)
        if (g_regex_match_simple(ZONE_PATTERN, name, G_REGEX_RAW, 0))
            g_ptr_array_add(names, g_strdup(name));
    g_ptr_array_sort(names, compare_names);

    for (guint i = 0; i < names->len; i++) {
        struct powercap_zone *zone = read_zone(class_dir, names->pdata[i]);

        if (zone && is_repeat(zones, zone))
            zone_free(zone);
        else if (zone)
            g_ptr_array_add(zones, zone);
    }
    if (!zones->len) {
        error_set(error, ERROR_NOT_FOUND, "no energy meter on this node: %s %s", shown,
                  dir ? "has no zone that counts energy" : "does not exist");
        return NULL;
    }
    return g_steal_pointer(&zones);
}

bool powercap_read_uj(int fd, uint64_t *count_uj, GError **error)
{
    char text[32] = "";
    guint64 value_uj;

    if (pread(fd, text, sizeof(text) - 1, 0) < 0)
        return error_set_errno(error, "reading energy_uj");
    if (!g_ascii_string_to_unsigned(g_strstrip(text), 10, 0, G_MAXUINT64, &value_uj, NULL)) {
        g_autofree char *shown = g_strescape(text, NULL);

        return error_set(error, ERROR_FAILED, "energy_uj holds “%s”, which is no count", shown);
    }
    *count_uj = value_uj;
    return true;
}
