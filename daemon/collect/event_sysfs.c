#include "collect/event_sysfs.h"

#include <string.h>

#include "model/error.h"

#define DEVICES "bus/event_source/devices"

/* Returns its text without the line end, or NULL. */
static char *read_file(const char *dir, const char *folder, const char *name, const char *suffix)
{
    g_autofree char *path = g_strconcat(dir, "/", folder, "/", name, suffix, NULL);
    char *text = NULL;

    return g_file_get_contents(path, &text, NULL, NULL) ? g_strstrip(text) : NULL;
}

static int compare_names(const void *a, const void *b)
{
    return strverscmp(*(char *const *)a, *(char *const *)b);
}

/* Sorted, and without the files that only describe an event. */
static GStrv list_folder(const char *dir, const char *folder)
{
    g_autofree char *path = g_build_filename(dir, folder, NULL);
    g_autoptr(GDir) entries = g_dir_open(path, 0, NULL);
    GPtrArray *names = g_ptr_array_new();

    for (const char *name; entries && (name = g_dir_read_name(entries));) {
        const char *dot = strrchr(name, '.');

        if (!dot || !g_strv_contains(
                        (const char *[]){ "scale", "unit", "per-pkg", "snapshot", NULL }, dot + 1))
            g_ptr_array_add(names, g_strdup(name));
    }
    g_ptr_array_sort(names, compare_names);
    g_ptr_array_add(names, NULL);
    return (GStrv)g_ptr_array_free(names, false);
}

static const char *find_name(char **names, const char *name)
{
    while (*names && g_ascii_strcasecmp(*names, name) != 0)
        names++;
    return *names;
}

/* The length of uncore_imc in uncore_imc_3. */
static size_t family_bytes(const char *pmu)
{
    const char *last = strrchr(pmu, '_');

    return last && last[1] && !last[1 + strspn(last + 1, G_CSET_DIGITS)] ? (size_t)(last - pmu)
                                                                         : strlen(pmu);
}

static uint64_t *find_config(struct event_spec *spec, const char *name)
{
    return g_str_equal(name, "config")    ? &spec->config
           : g_str_equal(name, "config1") ? &spec->config1
           : g_str_equal(name, "config2") ? &spec->config2
                                          : NULL;
}

/* A format such as config:0-7,32-35 takes a value's bits from the lowest up. */
static bool set_field(struct event_spec *spec, const char *field, const char *format,
                      uint64_t value, GError **error)
{
    g_auto(GStrv) parts = g_strsplit_set(format, ":,", -1);
    uint64_t *config = *parts ? find_config(spec, *parts) : NULL;
    unsigned width = 0;

    if (!config)
        return error_set(error, ERROR_INVALID, "%s is not in config, config1 or config2", field);
    for (char **range = parts + 1; *range; range++) {
        char *end;
        uint64_t low = g_ascii_strtoull(*range, &end, 10);
        uint64_t high = *end == '-' ? g_ascii_strtoull(end + 1, NULL, 10) : low;

        for (uint64_t bit = low; bit <= MIN(high, 63); bit++, width++, value >>= 1)
            *config = (*config & ~(UINT64_C(1) << bit)) | (value & 1) << bit;
    }
    return !value || error_set(error, ERROR_INVALID, "%s has only %u bits", field, width);
}

static bool apply_field(const char *dir, const char *field, const char *text,
                        struct event_spec *spec, GError **error)
{
    g_autofree char *format = find_config(spec, field) ? g_strconcat(field, ":0-63", NULL)
                                                       : read_file(dir, "format", field, "");
    bool is_hexadecimal = g_ascii_strncasecmp(text, "0x", 2) == 0;
    guint64 value;

    if (!format) {
        g_auto(GStrv) fields = list_folder(dir, "format");

        return error_set_unknown(error, "field", field, (const char *const *)fields);
    }
    if (!g_ascii_string_to_unsigned(text + (is_hexadecimal ? 2 : 0), is_hexadecimal ? 16 : 10, 0,
                                    G_MAXUINT64, &value, NULL))
        return error_set(error, ERROR_INVALID, "%s needs a number, such as 12 or 0x3c", field);
    return set_field(spec, field, format, value, error);
}

/* Cuts FIELD=VALUE in two, and gives the value. */
static const char *cut_value(char *term)
{
    char *equals = strchr(term, '=');

    if (equals)
        *equals = '\0';
    g_strstrip(term);
    return equals ? g_strstrip(equals + 1) : NULL;
}

static bool apply_alias(const char *dir, const char *alias, const char *given,
                        struct sysfs_event *event, GError **error)
{
    g_autofree char *text = read_file(dir, "events", alias, "");
    g_autofree char *scale = read_file(dir, "events", alias, ".scale");
    g_autofree char *unit = read_file(dir, "events", alias, ".unit");
    g_auto(GStrv) terms = g_strsplit(text ?: "", ",", -1);

    if (!text)
        return error_set(error, ERROR_INVALID, "cannot read %s/events/%s", dir, alias);
    event->scale = scale ? g_ascii_strtod(scale, NULL) : 1;
    g_strlcpy(event->unit, unit ?: "", sizeof event->unit);
    for (char **term = terms; *term; term++) {
        const char *value = cut_value(*term) ?: "1";

        /* The driver leaves such a field to the user. */
        if (g_str_equal(value, "?") && strcasestr(given, *term))
            continue;
        if (!apply_field(dir, *term, value, &event->spec, error))
            return false;
    }
    return true;
}

static bool apply_term(const char *dir, char *term, const char *given, struct sysfs_event *event,
                       GError **error)
{
    const char *value = cut_value(term);
    g_autofree char *key = g_ascii_strdown(term, -1);

    if (value && g_str_equal(key, "name")) {
        event->is_named = true;
        g_strlcpy(event->spec.name, value, sizeof event->spec.name);
        return g_regex_match_simple("\\A[A-Za-z][\\w.-]*\\z", value, G_REGEX_RAW, 0) ||
               error_set(error, ERROR_INVALID, "name= needs a letter, then letters, digits or _.-");
    }
    g_autofree char *format = value ? NULL : read_file(dir, "format", key, "");

    if (value || format)
        return apply_field(dir, key, value ?: "1", &event->spec, error);
    g_auto(GStrv) aliases = list_folder(dir, "events");
    const char *alias = find_name(aliases, key);

    return alias ? apply_alias(dir, alias, given, event, error)
                 : error_set_unknown(error, "event", term, (const char *const *)aliases);
}

static bool resolve_on(const char *dir, const char *given, struct sysfs_event *event,
                       GError **error)
{
    g_autofree char *type = read_file(dir, ".", "type", "");
    g_autofree char *cpumask = read_file(dir, ".", "cpumask", "");
    g_auto(GStrv) terms = g_strsplit(given, ",", -1);

    if (!type)
        return error_set(error, ERROR_INVALID, "cannot read %s/type", dir);
    event->spec.type = g_ascii_strtoull(type, NULL, 10);
    g_strlcpy(event->cpumask, cpumask ?: "", sizeof event->cpumask);
    for (char **term = terms; *term; term++) {
        if (!apply_term(dir, *term, given, event, error))
            return false;
    }
    return true;
}

static void name_without_spaces(struct event_spec *spec, const char *text)
{
    for (size_t i = 0; *text && i < sizeof spec->name - 1; text++) {
        if (!g_ascii_isspace(*text))
            spec->name[i++] = g_ascii_tolower(*text);
    }
}

static bool resolve(const char *sys_root, const char *text, GArray *events, GError **error)
{
    g_auto(GStrv) parts = g_strsplit(text, "/", -1);
    g_auto(GStrv) pmus = list_folder(sys_root, DEVICES);

    if (g_strv_length(parts) != 3 || !*g_strstrip(parts[1]) || *parts[2])
        return error_set(error, ERROR_INVALID, "write it as PMU/EVENT/ or PMU/FIELD=VALUE,…/");
    const char *family = g_strstrip(parts[0]), *exact = find_name(pmus, family);

    for (char **pmu = pmus; *pmu; pmu++) {
        g_autofree char *dir = g_build_filename(sys_root, DEVICES, *pmu, NULL);
        struct sysfs_event event = { .scale = 1 };

        if (exact ? *pmu != exact
                  : family_bytes(*pmu) != strlen(family) ||
                        g_ascii_strncasecmp(*pmu, family, strlen(family)) != 0)
            continue;
        name_without_spaces(&event.spec, text);
        if (!resolve_on(dir, parts[1], &event, error))
            return false;
        g_array_append_val(events, event);
    }
    return events->len ||
           error_set(error, ERROR_INVALID,
                     "no such PMU is in %s/" DEVICES "; check its name, or load its driver",
                     sys_root);
}

GArray *event_sysfs_resolve(const char *sys_root, const char *text, GError **error)
{
    g_autoptr(GArray) events = g_array_new(false, false, sizeof(struct sysfs_event));
    g_autofree char *shown = g_utf8_make_valid(text, strnlen(text, 128));

    if (resolve(sys_root, text, events, error))
        return g_steal_pointer(&events);
    g_prefix_error(error, "event “%s”: ", shown);
    return NULL;
}

static void clear_name(void *name)
{
    g_free(((struct sysfs_name *)name)->name);
    g_free(((struct sysfs_name *)name)->terms);
}

GArray *event_sysfs_list(const char *sys_root)
{
    GArray *names = g_array_new(false, false, sizeof(struct sysfs_name));
    g_autoptr(GHashTable) families = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_auto(GStrv) pmus = list_folder(sys_root, DEVICES);

    g_array_set_clear_func(names, clear_name);
    for (char **pmu = pmus; *pmu; pmu++) {
        g_autofree char *dir = g_build_filename(sys_root, DEVICES, *pmu, NULL);
        g_autofree char *cpus = read_file(dir, ".", "cpus", "");
        g_autofree char *cpumask = read_file(dir, ".", "cpumask", "");
        char *family = g_strndup(*pmu, cpumask ? family_bytes(*pmu) : strlen(*pmu));

        if (!g_hash_table_add(families, family))
            continue;
        g_auto(GStrv) aliases = list_folder(dir, "events");

        for (char **alias = aliases; *alias; alias++) {
            struct sysfs_name name = { g_strdup_printf("%s/%s/", family, *alias),
                                       read_file(dir, "events", *alias, ""),
                                       cpus || g_str_equal(family, "cpu"), cpumask != NULL };

            g_array_append_val(names, name);
        }
    }
    return names;
}
