#include "cmd/summary.h"

#include <string.h>

#include "cmd/console.h"
#include "model/state.h"
#include "query/derived.h"
#include "query/query.h"
#include "store/file.h"

/* Leaves room for the numbers on a line of 100 columns. */
#define NAME_MAX_WIDTH 52
#define LEAST_SHOWN_S 0.0005
#define LEAST_SHOWN_SHARE 0.005

/* A table of the report. */
static const struct section {
    const struct view *view;
    const char *parameters[3];
    const char *columns[7];
    size_t fewest_rows; /* fewer say nothing new */
    size_t sites;       /* if not 0, it shows that many of the rows that have a site */
} sections[] = {
    { &view_usage,
      { "by=function,module", "limit=8" },
      { "cpu_s", "share", "energy_j", "function", "module" },
      1 },
    { &view_phases,
      { "limit=6" },
      { "wall_s", "self_s", "calls", "energy_j", "energy_error_j", "phase" },
      1 },
    { &view_phases,
      { "by=phase,site", "sort=-self_s" },
      { "self_s", "calls", "bytes", "energy_j", "phase", "site" },
      1,
      .sites = 6 },
    { &view_usage, { "by=app,rank", "limit=4" }, { "cpu_s", "share", "app", "rank" }, 2 },
};

static json_t *first_row(const json_t *answer)
{
    return json_array_get(json_object_get(answer, "rows"), 0);
}

static double number_in(const json_t *object, const char *name)
{
    return json_number_value(json_object_get(object, name));
}

static void append_counters(GString *text, json_t *total)
{
    const char *separator = "  ", *name;
    json_t *value;

    json_object_foreach(total, name, value)
    {
        if (!json_is_integer(value) || g_str_equal(name, "samples") ||
            g_str_equal(name, "gpu_mem_bytes"))
            continue;
        g_string_append_printf(text, "%s%" JSON_INTEGER_FORMAT " ", separator,
                               json_integer_value(value));
        format_append_printable(text, name);
        separator = ", ";
    }
    json_object_foreach(total, name, value)
    {
        double number = json_real_value(value);

        if (!json_is_real(value) || derived_name_is_taken(name))
            continue;
        g_string_append_printf(text, number < 0.1 ? ", %.2g " : ", %.2f ", number);
        format_append_printable(text, name);
    }
    if (*separator == ',')
        g_string_append_c(text, '\n');
}

static void append_gpus(GString *text, const json_t *total)
{
    if (!json_is_number(json_object_get(total, "gpu_mem_bytes")))
        return;
    g_string_append_printf(text, "  GPUs: %.0f MiB at most",
                           number_in(total, "gpu_mem_bytes") / (1 << 20));
    if (json_is_number(json_object_get(total, "gpu_util")))
        g_string_append_printf(text, ", %.0f%% busy", 100 * number_in(total, "gpu_util"));
    if (json_is_number(json_object_get(total, "gpu_energy_j")))
        g_string_append_printf(text, ", %.1f J above idle", number_in(total, "gpu_energy_j"));
    g_string_append_c(text, '\n');
}

static void append_totals(GString *text, const json_t *usage, const json_t *job)
{
    json_t *total = first_row(usage);
    double wall_s = number_in(job, "wall_s"), cpu_s = number_in(total, "cpu_s");
    double unsampled_s = number_in(json_object_get(usage, "quality"), "unsampled_s");

    g_string_append(text, "phasor: ");
    if (json_is_string(json_object_get(job, "app"))) {
        format_append_printable(text, json_string_value(json_object_get(job, "app")));
        g_string_append(text, ": ");
    }
    if (job)
        g_string_append_printf(text, "%.3f s wall, ", wall_s);
    g_string_append_printf(text, "%.3f s CPU", cpu_s);
    if (wall_s > 0)
        g_string_append_printf(text, " (%.2f CPUs)", cpu_s / wall_s);
    g_string_append_printf(text, ", %.0f samples", number_in(total, "samples"));
    if (unsampled_s >= 0.001)
        g_string_append_printf(text, ", %.3f s unsampled", unsampled_s);
    g_string_append_c(text, '\n');
    if (json_is_number(json_object_get(total, "energy_j")))
        g_string_append_printf(text, "  %.1f J above idle (error %.1f J), %.1f J with idle\n",
                               number_in(total, "energy_j"), number_in(total, "energy_error_j"),
                               number_in(total, "energy_with_idle_j"));
    append_gpus(text, total);
    append_counters(text, total);
}

static void name_if_null(json_t *row, const char *column, const char *name)
{
    if (json_is_null(json_object_get(row, column)))
        json_object_set_new(row, column, json_string(name));
}

/* Drops the rows that have only counters, and says why a row has no name. Returns the CPU time
 * of those that are left. */
static double tidy_usage(json_t *rows)
{
    double cpu_s = 0;

    for (size_t i = json_array_size(rows); i--;) {
        json_t *row = json_array_get(rows, i);
        bool is_sampled = number_in(row, "samples") > 0;

        cpu_s += number_in(row, "cpu_s");
        name_if_null(row, "function", is_sampled ? "(no symbol)" : "(unsampled)");
        name_if_null(row, "app", "(brief children)");
        if (!is_sampled && number_in(row, "cpu_s") < LEAST_SHOWN_S)
            json_array_remove(rows, i);
    }
    return cpu_s;
}

static void add_shares(json_t *rows, double total_cpu_s)
{
    for (size_t i = 0; total_cpu_s > 0 && i < json_array_size(rows); i++) {
        json_t *row = json_array_get(rows, i);
        g_autofree char *share =
            g_strdup_printf("%5.1f%%", 100 * number_in(row, "cpu_s") / total_cpu_s);

        json_object_set_new(row, "share", json_string(share));
    }
}

static bool has_values(const json_t *rows, const char *column)
{
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *value = json_object_get(json_array_get(rows, i), column);

        if (value && !json_is_null(value))
            return true;
    }
    return false;
}

/* Returns how many rows with a site it left out. */
static size_t keep_sites(json_t *rows, size_t most)
{
    size_t count = 0;

    for (size_t i = json_array_size(rows); i--;) {
        if (json_is_null(json_object_get(json_array_get(rows, i), "site")))
            json_array_remove(rows, i);
    }
    for (; json_array_size(rows) > most; count++)
        json_array_remove(rows, json_array_size(rows) - 1);
    return count;
}

static bool append_section(GString *text, sqlite3 *db, const struct section *section,
                           double total_cpu_s, GError **error)
{
    json_auto_t *answer = query_answer_as_owner(db, section->view, section->parameters, error);
    json_t *rows = json_object_get(answer, "rows"), *columns = json_object_get(answer, "columns");
    bool is_usage = section->view == &view_usage;
    double left_out = is_usage ? total_cpu_s - tidy_usage(rows)
                               : number_in(json_object_get(answer, "quality"), "total_rows") -
                                     json_array_size(rows);

    if (section->sites)
        left_out += keep_sites(rows, section->sites);
    if (!answer || json_array_size(rows) < section->fewest_rows)
        return answer != NULL;
    add_shares(rows, total_cpu_s);
    json_array_clear(columns);
    for (const char *const *name = section->columns; *name; name++) {
        if (has_values(rows, *name))
            json_array_append_new(columns, json_string(*name));
    }
    g_string_append_c(text, '\n');
    format_append_rows(text, answer, "  ", NAME_MAX_WIDTH);
    if (left_out >= LEAST_SHOWN_S)
        g_string_append_printf(text, is_usage ? "  and %.3f s in others\n" : "  and %.0f more\n",
                               left_out);
    return true;
}

/* One line, and none for a program that only computes. */
static bool append_states(GString *text, sqlite3 *db, double total_cpu_s, GError **error)
{
    json_auto_t *answer =
        query_answer_as_owner(db, &view_usage, (const char *[]){ "by=state", NULL }, error);
    const json_t *rows = json_object_get(answer, "rows");
    g_autoptr(GString) line = g_string_new(NULL);
    bool only_computes = true;

    for (size_t i = 0; total_cpu_s > 0 && i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        const char *state = json_string_value(json_object_get(row, "state"));
        double share = number_in(row, "cpu_s") / total_cpu_s;

        if (!state || share < LEAST_SHOWN_SHARE)
            continue;
        g_string_append_printf(line, "%s%.1f%% ", line->len ? ", " : "  ", 100 * share);
        format_append_printable(line, state);
        only_computes &= strcmp(state, state_names[STATE_COMPUTE]) == 0;
    }
    if (!only_computes)
        g_string_append_printf(text, "%s\n", line->str);
    return answer != NULL;
}

/* A report without a measure needs no note on it. */
static void drop_notes_unless(json_t *notes, const char *start, const json_t *measure)
{
    for (size_t i = json_array_size(notes); i-- && !json_is_number(measure);) {
        if (g_str_has_prefix(json_string_value(json_array_get(notes, i)), start))
            json_array_remove(notes, i);
    }
}

static void append_ending(GString *text, const json_t *usage, const char *store_path)
{
    json_t *notes = json_object_get(json_object_get(usage, "quality"), "notes");
    bool is_plain = !store_path[strspn(store_path, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "./_-")];
    g_autofree char *word = is_plain ? g_strdup(store_path) : g_shell_quote(store_path);

    drop_notes_unless(notes, "energy ", json_object_get(first_row(usage), "energy_j"));
    drop_notes_unless(notes, "GPU", json_object_get(first_row(usage), "gpu_mem_bytes"));
    g_string_append_c(text, '\n');
    format_append_notes(text, notes);
    g_string_append(text, "more: phasor query --db ");
    format_append_printable(text, word);
    g_string_append(text, " usage by=function\n");
}

bool summary_print(const char *store_path, FILE *out, GError **error)
{
    g_autoptr(sqlite3) db = store_open_to_read(store_path, error);
    g_autoptr(GString) text = g_string_new(NULL);
    json_auto_t *usage = NULL;
    json_auto_t *jobs = NULL;

    if (db)
        usage = query_answer_as_owner(db, &view_usage, (const char *[]){ NULL }, error);
    if (usage)
        jobs =
            query_answer_as_owner(db, &view_jobs, (const char *[]){ "sort=-wall_s", NULL }, error);
    if (!jobs)
        return false;
    append_totals(text, usage, first_row(jobs));
    if (!append_states(text, db, number_in(first_row(usage), "cpu_s"), error))
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(sections); i++) {
        if (!append_section(text, db, &sections[i], number_in(first_row(usage), "cpu_s"), error))
            return false;
    }
    append_ending(text, usage, store_path);
    return console_write(out, text, error);
}
