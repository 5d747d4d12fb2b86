#include "cmd/group_file.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "cmd/config_file.h"
#include "collect/event_generic.h"
#include "model/each.h"
#include "model/error.h"
#include "model/formula.h"
#include "query/derived.h"

#define FILE_MAX_BYTES (64 << 10)
#define CPUINFO_FIRST_BYTES 1024

static const struct {
    const char *name, *text;
} builtin[] = {
#include "builtin_groups.inc"
};

static const char *const way_keys[MEMORY_WAYS] = {
    [MEMORY_READ] = "read",
    [MEMORY_WRITE] = "write",
    [MEMORY_EITHER] = "read-or-write",
};

/* NULL, with errno, if it cannot be read. */
static GString *read_start(const char *path, size_t most_bytes)
{
    FILE *file = fopen(path, "re");

    if (!file)
        return NULL;
    g_autoptr(GString) text = g_string_set_size(g_string_new(NULL), most_bytes);

    g_string_truncate(text, fread(text->str, 1, most_bytes, file));
    int failure = ferror(file) ? errno : 0;

    fclose(file);
    errno = failure;
    return failure ? NULL : g_steal_pointer(&text);
}

static char *find_field(const char *cpuinfo, const char *name)
{
    g_autofree char *pattern = g_strdup_printf("^%s\\s*: *(\\w+)", name);
    g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_RAW | G_REGEX_MULTILINE, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;

    return g_regex_match(regex, cpuinfo, 0, &match) ? g_match_info_fetch(match, 1) : NULL;
}

static unsigned find_number(const char *cpuinfo, const char *name)
{
    g_autofree char *text = find_field(cpuinfo, name);

    return text ? g_ascii_strtoull(text, NULL, 0) : 0;
}

char *group_file_cpu_of(const char *cpuinfo)
{
    g_autofree char *vendor = find_field(cpuinfo, "vendor_id");
    unsigned implementer = find_number(cpuinfo, "CPU implementer");

    if (vendor)
        return g_strdup_printf("%s-%u-%02X", vendor, find_number(cpuinfo, "cpu family"),
                               find_number(cpuinfo, "model"));
    if (implementer)
        return g_strdup_printf("arm-%02x-%03x", implementer, find_number(cpuinfo, "CPU part"));
    return g_strdup("unknown");
}

const char *group_file_cpu(void)
{
    const char *named = g_getenv("PHASOR_CPU");
    /* Only the first CPU's part, since the kernel asks each for its frequency. */
    g_autoptr(GString) cpuinfo = read_start("/proc/cpuinfo", CPUINFO_FIRST_BYTES);
    g_autofree char *cpu = named && *named ? g_utf8_make_valid(named, -1)
                                           : group_file_cpu_of(cpuinfo ? cpuinfo->str : "");

    return g_intern_string(cpu);
}

static bool check_name(const char *name, GError **error)
{
    g_autofree char *shown = g_utf8_make_valid(name, strnlen(name, 64));

    if (g_ascii_isalpha(*name) && strlen(name) <= 64 &&
        !name[strspn(name, G_CSET_a_2_z G_CSET_DIGITS "_-")])
        return true;
    return error_set(error, ERROR_INVALID,
                     "“%s” is not a name: a letter, then up to 63 letters, digits, _ or -", shown);
}

/* Keys have - for _ and for spaces. */
static bool take_column_name(const char *key, struct group_line *line, GError **error)
{
    const char *start = strchr(key, '-');
    g_autofree char *name = g_strdelimit(g_strdup(start + strspn(start, "-")), "-", '_');

    line->name = g_intern_string(name);
    return check_name(name, error) &&
           (!derived_name_is_taken(name) ||
            error_set(error, ERROR_INVALID, "`usage` has a column %s already", name));
}

static bool take_rate(struct group_line *line, GError **error)
{
    const char *at = strchr(line->value, '@');
    char *end;

    if (!at)
        return true;
    g_autofree char *event = g_strchomp(g_strndup(line->value, at - line->value));

    line->value = g_intern_string(event);
    line->busy_hz = g_ascii_strtod(at + 1, &end);
    return (!*end && line->busy_hz >= 1e6 && line->busy_hz <= 1e12) ||
           error_set(error, ERROR_INVALID, "@ needs events a second, from 1e6 to 1e12");
}

static bool parse_line(const struct config_entry *entry, struct group_line *line, GError **error)
{
    static const char *const keys[] = { "summary",    "cpus",          "events",
                                        "event NAME", "column NAME",   "read",
                                        "write",      "read-or-write", NULL };

    for (line->way = 0; line->way < MEMORY_WAYS; line->way++) {
        line->kind = GROUP_TRAFFIC;
        if (g_str_equal(entry->key, way_keys[line->way]))
            return true;
    }
    line->kind = GROUP_EVENTS;
    if (g_str_equal(entry->key, "events"))
        return true;
    line->kind = GROUP_EVENT;
    if (g_str_has_prefix(entry->key, "event-"))
        return take_column_name(entry->key, line, error) && take_rate(line, error);
    line->kind = GROUP_COLUMN;
    if (!g_str_has_prefix(entry->key, "column-"))
        return error_set_unknown(error, "key", entry->key, keys);
    g_autoptr(GArray) terms = formula_parse(entry->value, error);

    return terms && take_column_name(entry->key, line, error);
}

/* A section while it is read. */
struct section {
    struct event_group group;
    const char *cpu;
    bool fits;
    unsigned ways; /* a bit for each */
};

static bool match_cpus(struct section *section, const char *cpus, GError **error)
{
    g_autofree char *pattern = g_strdup_printf("\\A(?:%s)\\z", cpus);
    g_autoptr(GRegex) regex =
        g_regex_new(pattern, G_REGEX_RAW | G_REGEX_CASELESS | G_REGEX_EXTENDED, 0, NULL);

    section->fits = regex && g_regex_match(regex, section->cpu, 0, NULL);
    return regex || error_set(error, ERROR_INVALID,
                              "cpus is not a regular expression, such as GenuineIntel-6-(8F|CF)");
}

static bool add_entry(struct section *section, const struct config_entry *entry, GError **error)
{
    g_autofree char *value = g_utf8_make_valid(entry->value, -1);
    struct group_line line = { .value = g_intern_string(value), .number = entry->line };

    if (!*value)
        return error_set(error, ERROR_INVALID, "the value is empty");
    if (g_str_equal(entry->key, "cpus"))
        return match_cpus(section, value, error);
    if (g_str_equal(entry->key, "summary")) {
        section->group.summary = line.value;
        return true;
    }
    if (!parse_line(entry, &line, error))
        return false;
    section->ways |= line.kind == GROUP_TRAFFIC ? 1U << line.way : 0;
    g_array_append_val(section->group.lines, line);
    return true;
}

static bool check_section(const struct section *section, const GArray *generic, GError **error)
{
    const char *name = section->group.name;

    EACH (struct event_spec, spec, generic) {
        if (g_ascii_strcasecmp(spec->name, name) == 0)
            return error_set(error, ERROR_INVALID, "%s is the name of an event", name);
    }
    if (section->ways && section->ways != 1U << MEMORY_EITHER &&
        section->ways != (1U << MEMORY_READ | 1U << MEMORY_WRITE))
        return error_set(error, ERROR_INVALID, "give both read and write, or read-or-write alone");
    return check_name(name, error) &&
           (section->group.lines->len ||
            error_set(error, ERROR_INVALID, "[%s] has no event or column", name));
}

static void clear_group(void *group)
{
    g_clear_pointer(&((struct event_group *)group)->lines, g_array_unref);
}

static void keep_section(GArray *groups, struct section *section)
{
    if (!section->fits)
        clear_group(&section->group);
    EACH (struct event_group, known, groups) {
        if (known->name != section->group.name)
            continue;
        if (section->fits) {
            clear_group(known);
            *known = section->group;
        }
        return;
    }
    g_array_append_val(groups, section->group);
}

/* Reads the section that starts at *next, and moves that past it. */
static bool add_section(GArray *groups, struct section section, const GPtrArray *entries,
                        guint *next, const GArray *generic, GError **error)
{
    const struct config_entry *header = entries->pdata[(*next)++], *blamed = header;
    bool is_good = !header->key || error_set(error, ERROR_INVALID, "a [GROUP] must come first");

    section.group.name = g_intern_string(header->value);
    section.group.lines = g_array_new(false, false, sizeof(struct group_line));
    for (; is_good && *next < entries->len; ++*next) {
        const struct config_entry *entry = entries->pdata[*next];

        if (!entry->key)
            break;
        is_good = add_entry(&section, entry, error);
        blamed = is_good ? header : entry;
    }
    if (is_good && check_section(&section, generic, error)) {
        keep_section(groups, &section);
        return true;
    }
    g_prefix_error(error, "line %u: ", blamed->line);
    clear_group(&section.group);
    return false;
}

static bool add_file(GArray *groups, const char *path, const char *text, size_t size_bytes,
                     const char *cpu, GError **error)
{
    g_autofree char *shown = g_utf8_make_valid(path, -1);
    g_autoptr(GArray) generic = event_generic_list();
    struct section blank = { { .file = g_intern_string(shown) }, cpu, .fits = true };
    g_autoptr(GPtrArray) entries = NULL;

    if (size_bytes > FILE_MAX_BYTES)
        error_set(error, ERROR_INVALID, "longer than %d KB", FILE_MAX_BYTES >> 10);
    else
        entries = config_file_parse(text, size_bytes, NULL, error);
    bool is_good = entries != NULL;

    for (guint next = 0; is_good && next < entries->len;)
        is_good = add_section(groups, blank, entries, &next, generic, error);
    if (!is_good)
        g_prefix_error(error, "%s: ", shown);
    return is_good;
}

GArray *group_file_load(const char *site_path, const char *cpu, GError **error)
{
    g_autoptr(GArray) groups = g_array_new(false, false, sizeof(struct event_group));
    const char *path = site_path ?: GROUP_FILE_DEFAULT;
    g_autofree char *shown = g_utf8_make_valid(path, -1);
    g_autoptr(GString) site = read_start(path, FILE_MAX_BYTES + 1);

    g_array_set_clear_func(groups, clear_group);
    /* A user who may not read the site's file can still use the rest. */
    if (!site && (site_path || (errno != ENOENT && errno != EACCES))) {
        error_set(error, ERROR_INVALID, "cannot read the groups in %s: %s", shown,
                  g_strerror(errno));
        return NULL;
    }
    if (!add_file(groups, builtin->name, builtin->text, strlen(builtin->text), cpu, error) ||
        (site && !add_file(groups, path, site->str, site->len, cpu, error)))
        return NULL;
    return g_steal_pointer(&groups);
}
