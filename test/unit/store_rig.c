#include "unit.h"

#include <unistd.h>

#include "model/energy.h"
#include "model/units.h"
#include "store/file.h"
#include "store_rig.h"

int store_rig_new(void **state)
{
    struct store_rig *rig = *state = g_new0(struct store_rig, 1);

    rig->folder = g_dir_make_tmp("phasor-store-XXXXXX", NULL);
    rig->path = g_build_filename(rig->folder, "store.db", NULL);
    rig->setup = (struct writer_setup){ rig->path, "n1", "boot", { INT64_C(1) << 30, true } };
    rig->random = g_rand_new_with_seed(1);
    return 0;
}

int store_rig_free(void **state)
{
    g_autofree struct store_rig *rig = *state;

    g_clear_pointer(&rig->writer, writer_free);
    g_autoptr(GDir) folder = g_dir_open(rig->folder, 0, NULL);

    for (const char *name; (name = g_dir_read_name(folder));) {
        g_autofree char *path = g_build_filename(rig->folder, name, NULL);

        unlink(path);
    }
    rmdir(rig->folder);
    resumption_clear(&rig->resumption);
    g_rand_free(rig->random);
    g_free(rig->folder);
    g_free(rig->path);
    return 0;
}

void store_rig_start(struct store_rig *rig)
{
    g_autoptr(GError) error = NULL;

    g_clear_pointer(&rig->writer, writer_free);
    resumption_clear(&rig->resumption);
    rig->writer = writer_new(&rig->setup, &rig->resumption, &error);
    if (error)
        fail_msg("%s", error->message);
}

struct window *store_rig_empty_window(int64_t seconds)
{
    struct window *window = window_new();

    window->time_s = T0 + seconds;
    window->span_ns = NS_PER_S;
    g_array_append_val(window->events, ((struct event_row){ "cpu-clock", NS_PER_S, NS_PER_S }));
    return window;
}

static void add_usage(struct store_rig *rig, struct window *window, struct usage_row row,
                      struct mapping *mapping)
{
    static const struct location locations[] = {
        { 1, "", "f", 0 }, { 2, "", "f", 1 }, { 3, "", "f", 2 }, { 4, "", "f", 3 }
    };
    struct code_row code = { row,
                             window->time_s / 10 * 10,
                             { mapping_ref(mapping), 0,
                               &locations[g_rand_int_range(rig->random, 0, 4)] } };

    phase_path_ref(row.series.path);
    g_array_append_val(window->usage, row);
    phase_path_ref(row.series.path);
    g_array_append_val(window->code, code);
    rig->samples += row.samples;
    rig->cpu_ns += row.amount;
    rig->unsampled_ns += row.samples ? 0 : row.amount;
    rig->energy_uj += row.energy_uj;
}

static const struct domain lent = { "package-0", .in_total = true };

struct window *store_rig_window(struct store_rig *rig, int64_t seconds, int rows)
{
    struct window *window = store_rig_empty_window(seconds);
    int64_t id = ++rig->last_process, start_ns = window->time_s * NS_PER_S;
    g_autofree char *name = g_strdup_printf("/name-%d", (int)id / 8);
    struct mapping *mapping = mapping_new(&(struct mapping_facts){ .path = name }, 0);
    struct phase_path *outer = phase_path_new(NULL, name, PHASE_USER);
    struct phase_path *inner = phase_path_new(outer, "inner", PHASE_USER);
    struct phase_path *call = phase_path_new(outer, "MPI_Wait", PHASE_INFERRED);
    struct energy_row energy = { "package-0", true, NS_PER_S, .attributed_uj = rows * UJ_PER_J };
    struct process_row process = { id, .pid = id, .uid = STORE_RIG_UID, .start_ns = start_ns,
                                   .end_ns = start_ns + 1 };
    struct phase_row phase = { id, { phase_path_ref(inner), 1000, .peer = -1, .calls = id } };

    g_array_append_val(window->processes, process);
    g_array_append_val(window->energy, energy);
    g_array_append_val(window->phases, phase);
    rig->calls += id;
    window_add_loss(window, 0, LOSS_SAMPLES, 2);
    window_add_loss(window, id, LOSS_UNMATCHED_ENDS, 1);
    rig->lost_samples += 2;
    g_array_append_val(window->gaps, ((struct gap_row){ &lent, GAP_BORROWED, 2 * NS_PER_MS }));
    add_usage(rig, window, (struct usage_row){ { id }, .cpu = CPU_NONE, .amount = NS_PER_MS },
              NULL);
    for (int i = 0; i < rows; i++) {
        int samples = g_rand_int_range(rig->random, 1, 100);
        struct series_key series = { id, i % 2 ? inner : NULL, g_rand_int(rig->random) % rows,
                                     STATE_COMPUTE };

        if (i % 4 == 3) {
            series.path = call;
            series.state = STATE_MPI;
            rig->mpi_samples += samples;
        }
        add_usage(rig, window,
                  (struct usage_row){ series, EVENT_CPU_CLOCK, i % 3, samples,
                                      samples * 10 * NS_PER_MS, UJ_PER_J },
                  i % 4 ? mapping : NULL);
    }
    mapping_unref(mapping);
    phase_path_unref(call);
    phase_path_unref(inner);
    phase_path_unref(outer);
    return window;
}

void store_rig_write(struct store_rig *rig, struct window *window)
{
    g_autoptr(GError) error = NULL;

    writer_write(rig->writer, &window, 1, &error);
    window_free(window);
    if (error)
        fail_msg("%s", error->message);
}

int64_t store_rig_integer(const struct store_rig *rig, const char *sql)
{
    g_autoptr(sqlite3) db = store_open_to_read(rig->path, NULL);
    int64_t value = 0;

    assert_non_null(db);
    if (!sql_integer(db, sql, &value, NULL))
        fail_msg("%s: %s", sql, sqlite3_errmsg(db));
    return value;
}

static double figure_of(json_t *answer, const char *column)
{
    json_t *rows = json_object_get(answer, "rows");
    double sum = 0;

    if (!json_object_get(json_array_get(rows, 0), column))
        return json_number_value(json_object_get(json_object_get(answer, "quality"), column));
    for (size_t i = 0; i < json_array_size(rows); i++)
        sum += json_number_value(json_object_get(json_array_get(rows, i), column));
    return sum;
}

double store_rig_ask(const struct store_rig *rig, uint32_t uid, const char *words,
                     const char *column)
{
    g_autoptr(sqlite3) db = store_open_to_read(rig->path, NULL);
    json_auto_t *answer = query_store_ask(db, uid, words);

    return figure_of(answer, column);
}

void store_rig_assert_totals(const struct store_rig *rig)
{
    static const char *const usages[] = { "usage",         "usage by=function",
                                          "usage by=cpu",  "usage by=function,thread",
                                          "usage by=line", "stacks by=function" };
    g_autoptr(sqlite3) db = store_open_to_read(rig->path, NULL);
    json_auto_t *phases = query_store_ask(db, STORE_RIG_UID, "phases");
    json_auto_t *energy = query_store_ask(db, STORE_RIG_UID, "energy");

    for (size_t i = 0; i < G_N_ELEMENTS(usages); i++) {
        json_auto_t *usage = query_store_ask(db, STORE_RIG_UID, usages[i]);

        assert_near(figure_of(usage, "samples"), rig->samples, 0);
        assert_near(figure_of(usage, "cpu_s") * 1e9, rig->cpu_ns, 1000);
        assert_near(figure_of(usage, "unsampled_s") * 1e9, rig->unsampled_ns, 1000);
        assert_near(figure_of(usage, "energy_j") * 1e6, rig->energy_uj, 0.1);
        assert_near(figure_of(usage, "lost_samples"), rig->lost_samples, 0);
    }
    assert_near(
        store_rig_ask(rig, STORE_RIG_UID, "usage by=function state=mpi phase=MPI_Wait", "samples"),
        rig->mpi_samples, 0);
    assert_near(figure_of(energy, "energy_borrowed_s") * 1e3, rig->lost_samples, 0.001);
    assert_near(figure_of(phases, "calls"), rig->calls, 0);
    assert_near(figure_of(energy, "measured_j") * 1e6, rig->energy_uj, 0);
}
