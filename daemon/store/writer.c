#include "store/writer.h"

#include <pwd.h>

#include "model/each.h"
#include "model/energy.h"
#include "model/formula.h"
#include "store/code.h"
#include "store/file.h"
#include "store/merge.h"
#include "store/resume.h"

/* Each table and index takes a page, and most of a command's hold only a few rows. */
#define COMMAND_PAGE_BYTES 1024
#define WAL_MAX_BYTES (1000 * STORE_PAGE_BYTES)
#define READERS_WAIT_MS 250

/* What a failed transaction must take back. */
struct progress {
    int64_t sequence, open_from_s, held_from_s, size_bytes;
    bool has_written;
};

struct writer {
    struct statements statements;
    struct ids *ids;
    struct code_writer code;
    struct retention retention;
    int64_t node, wal_bytes;
    char *boot_id;
    const GArray *formulas;
    GHashTable *user_names;
    struct progress progress;
};

/* Unlike SQLite's own checkpoint, it also ends a log that a large transaction has left, or that
 * overlapping queries never let start again. Its wait is short, since one reader may never end. */
static int checkpoint(void *data, sqlite3 *db, const char *name, int pages)
{
    const struct writer *writer = data;
    int64_t log_bytes = (int64_t)pages * STORE_PAGE_BYTES;

    if (log_bytes < writer->wal_bytes)
        return SQLITE_OK;
    sqlite3_busy_timeout(db, READERS_WAIT_MS);
    sqlite3_wal_checkpoint_v2(db, name,
                              log_bytes > writer->wal_bytes * 3 / 2 ? SQLITE_CHECKPOINT_TRUNCATE
                                                                    : SQLITE_CHECKPOINT_PASSIVE,
                              NULL, NULL);
    sqlite3_busy_timeout(db, STORE_BUSY_TIMEOUT_MS);
    return SQLITE_OK;
}

/* WAL lets queries run beside the writer and survives a power cut, but needs a local disk. A
 * command's file may be anywhere, and must be whole without a second file. */
static bool choose_journal(struct writer *writer, GError **error)
{
    sqlite3 *db = writer->statements.db;
    struct retention *retention = &writer->retention;

    /* Debian's SQLite would otherwise write zeros over every page that ages out. */
    if (!sql_exec(db, "PRAGMA secure_delete = OFF; PRAGMA temp_store = MEMORY", error))
        return false;
    if (!retention->is_rolling)
        return sql_exec(db, "PRAGMA synchronous = OFF", error);
    writer->wal_bytes = MIN(WAL_MAX_BYTES, retention->max_bytes / 8);
    retention->max_bytes -= 2 * writer->wal_bytes;
    sqlite3_wal_hook(db, checkpoint, writer);
    return sql_exec(db, "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL", error);
}

struct writer *writer_new(const struct writer_setup *setup, struct resumption *resumption,
                          GError **error)
{
    sqlite3 *db = store_open_with_pages(
        setup->path, setup->retention.is_rolling ? STORE_PAGE_BYTES : COMMAND_PAGE_BYTES, error);

    if (!db)
        return NULL;
    struct writer *writer = g_new0(struct writer, 1);
    struct statements *statements = &writer->statements;

    statements_init(statements, db);
    writer->ids = ids_new(statements);
    writer->retention = setup->retention;
    writer->formulas = setup->formulas;
    writer->boot_id = g_strdup(setup->boot_id);
    writer->user_names = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    if (choose_journal(writer, &statements->error))
        merge_register(db, &statements->error);
    writer->node = ids_node(writer->ids, setup->node);
    writer->code =
        (struct code_writer){ statements, writer->ids,
                              tree_new(statements, writer->ids, writer->node), writer->node };
    writer->progress.sequence = statements_run(statements, "last_sequence", NULL);
    writer->progress.open_from_s = tiers_open_from_s(statements);
    writer->progress.size_bytes = statements_run(statements, "file_bytes", NULL);
    resume_read(statements, writer->node, setup->boot_id, resumption);
    if (!statements_check(statements, error)) {
        g_prefix_error(error, "%s: ", setup->path);
        g_clear_pointer(&writer, writer_free);
    }
    return writer;
}

void writer_free(struct writer *writer)
{
    tree_free(writer->code.tree);
    ids_free(writer->ids);
    statements_clear(&writer->statements);
    g_hash_table_unref(writer->user_names);
    g_free(writer->boot_id);
    g_free(writer);
}

static const char *user_name(struct writer *writer, uint32_t uid)
{
    struct passwd entry, *found = NULL;
    char buffer[16384], *name = NULL;

    if (uid == UID_UNKNOWN || g_hash_table_lookup_extended(
                                  writer->user_names, GUINT_TO_POINTER(uid), NULL, (void **)&name))
        return name;
    getpwuid_r(uid, &entry, buffer, sizeof buffer, &found);
    name = found ? g_strdup(found->pw_name) : NULL;
    g_hash_table_insert(writer->user_names, GUINT_TO_POINTER(uid), name);
    return name;
}

static void write_identities(struct writer *writer, const struct window *window)
{
    struct statements *statements = &writer->statements;
    struct value node = integer(writer->node);

    EACH (struct source_row, row, window->sources)
        statements_run(statements, "source",
                       VALUES(node, text(row->name), integer(row->is_active), text(row->detail)));
    EACH (struct job_row, row, window->jobs)
        statements_run(statements, "job",
                       VALUES(integer(row->id), node, text(row->name), integer(row->attempt),
                              text(job_kind_name(row->kind)), integer_unless(row->uid, UID_UNKNOWN),
                              text(user_name(writer, row->uid)), text_unless_empty(row->account),
                              text_unless_empty(row->alias), integer(row->start_ns),
                              integer_unless(row->end_ns, 0)));
    EACH (struct cursor_row, row, window->cursors)
        statements_run(statements, "cursor",
                       VALUES(integer(row->process), integer(row->cursor.agent),
                              integer(row->cursor.entry), integer(row->cursor.calls),
                              integer(row->cursor.wall_ticks), integer(row->cursor.self_ticks),
                              integer(row->cursor.bytes)));
    EACH (struct process_row, row, window->processes) {
        statements_run(statements, "process",
                       VALUES(integer(row->id), node, integer_unless(row->job, 0),
                              text_unless_empty(row->job_step), integer_unless(row->pid, 0),
                              integer_unless(row->uid, UID_UNKNOWN),
                              text(user_name(writer, row->uid)), integer(row->is_private),
                              text_unless_empty(row->app), integer_unless(row->rank, RANK_NONE),
                              integer(row->start_ns), integer_unless(row->end_ns, 0),
                              integer_unless(row->start_ticks, 0)));
        if (row->end_ns)
            statements_run(statements, "drop_cursors", VALUES(integer(row->id)));
    }
}

static void write_usage(struct writer *writer, const struct window *window, int64_t time_s,
                        const struct usage_row *row)
{
    const char *event = g_array_index(window->events, struct event_row, row->event).name;

    statements_run(&writer->statements, "usage",
                   VALUES(integer(time_s), integer(ids_series(writer->ids, &row->series)),
                          integer(ids_event(writer->ids, event)), integer(row->cpu),
                          integer(row->samples), integer(row->amount), integer(row->energy_uj),
                          integer(row->idle_uj), integer(row->error_uj),
                          integer(row->job_error_uj)));
}

static void write_gpus(struct writer *writer, const struct window *window, int64_t time_s)
{
    EACH (struct gpu_row, row, window->gpus)
        statements_run(
            &writer->statements, "gpu_usage",
            VALUES(integer(time_s),
                   integer(ids_series(writer->ids, &(struct series_key){ row->process })),
                   integer(row->gpu), integer(row->in_total), integer(row->rated_ns),
                   integer(row->busy_ns), integer(row->memory_bytes), integer(row->is_metered),
                   integer(row->energy_uj), integer(row->idle_uj), integer(row->error_uj)));
}

static void write_memory(struct writer *writer, const struct memory_row *row, int64_t time_s)
{
    const int64_t *bytes = row->bytes;

    if (row->span_ns)
        statements_run(
            &writer->statements, "memory",
            VALUES(integer(time_s), integer(writer->node), integer(row->span_ns),
                   integer(bytes[MEMORY_READ] + bytes[MEMORY_WRITE] + bytes[MEMORY_EITHER]),
                   integer_unless(row->has_ways ? bytes[MEMORY_READ] : -1, -1)));
}

static void write_measurements(struct writer *writer, const struct window *window, int64_t time_s)
{
    struct statements *statements = &writer->statements;
    struct value time = integer(time_s), node = integer(writer->node);

    statements_run(
        statements, "observed",
        VALUES(time, node, integer(++writer->progress.sequence), integer(window->span_ns)));
    EACH (struct event_row, row, window->events)
        statements_run(statements, "coverage",
                       VALUES(time, node, integer(ids_event(writer->ids, row->name)),
                              integer(row->enabled_ns), integer(row->running_ns)));
    EACH (struct usage_row, row, window->usage)
        write_usage(writer, window, time_s, row);
    write_gpus(writer, window, time_s);
    code_write(&writer->code, window, time_s, writer->progress.open_from_s);
    EACH (struct phase_row, row, window->phases) {
        const struct phase_total *total = &row->total;
        struct series_key series = { row->process, total->path, total->tid };

        statements_run(
            statements, "phase_total",
            VALUES(time, integer(ids_series(writer->ids, &series)),
                   integer(ids_site(writer->ids, row->site, time_s)), integer(total->peer),
                   integer(total->size_class), integer(total->calls), integer(total->wall_ns),
                   integer(total->self_ns), integer(total->bytes), integer(total->messages),
                   integer(total->nested_ns), integer(row->energy.energy_uj),
                   integer(row->energy.error_uj), integer(row->energy.samples)));
    }
    EACH_POINTER (struct site, site, window->sites)
        statements_run(statements, "locate_site",
                       VALUES(integer(site->token),
                              integer(ids_location(writer->ids, &site->frame, false).location)));
    EACH (struct energy_row, row, window->energy)
        statements_run(statements, "energy",
                       VALUES(time, integer(ids_domain(writer->ids, writer->node, row)),
                              integer(row->span_ns), integer(row->unfitted_ns),
                              integer(row->attributed_uj), integer(row->idle_uj),
                              integer(row->other_uj), integer(row->idle_error_uj),
                              integer(row->other_error_uj), integer(row->misfit_uj),
                              integer(row->cut_error_uj)));
    EACH (struct rule_row, row, window->rules)
        statements_run(statements, "energy_rule",
                       VALUES(time, integer(row->process), text(energy_rule_name(row->rule)),
                              text(row->name), integer(row->energy_uj)));
    write_memory(writer, &window->memory, time_s);
    EACH (struct gap_row, row, window->gaps)
        statements_run(statements, "meter_gap",
                       VALUES(time, node, text(row->domain->name), text(gap_infos[row->kind].name),
                              integer(row->domain->in_total), integer(row->span_ns)));
    EACH (struct loss_row, row, window->losses)
        statements_run(statements, "loss",
                       VALUES(time, node, integer(row->process), text(loss_infos[row->kind].name),
                              integer(row->count)));
}

/* From the last to the first, since queries take the newest row first. */
static void write_formulas(struct writer *writer)
{
    for (guint i = writer->formulas ? writer->formulas->len : 0; i--;) {
        const struct formula *formula = &g_array_index(writer->formulas, struct formula, i);

        statements_run(&writer->statements, "formula",
                       VALUES(integer(writer->node), text(formula->column), text(formula->text)));
    }
    statements_run(&writer->statements, "drop_repeated_formulas", NULL);
}

/* In the first window's transaction, so that a crash before it leaves the cursors to resume. */
static void write_first_identities(struct writer *writer, const struct window *window)
{
    struct statements *statements = &writer->statements;
    const struct value *last_seen =
        VALUES(integer(statements_run(statements, "last_seen_ns", NULL)));

    statements_run(statements, "boot", VALUES(integer(writer->node), text(writer->boot_id)));
    write_formulas(writer);
    statements_run(statements, "end_jobs", last_seen);
    statements_run(statements, "end_processes", last_seen);
    code_stand_in_for_held(&writer->code);
    statements_run(statements, "release_functions", NULL);
    write_identities(writer, window);
    statements_run(statements, "drop_stale_cursors", NULL);
}

static void write_held(struct writer *writer, int64_t held_from_s)
{
    if (held_from_s == writer->progress.held_from_s)
        return;
    statements_run(&writer->statements, "release_functions", NULL);
    if (held_from_s)
        statements_run(&writer->statements, "hold_functions", VALUES(integer(held_from_s)));
    writer->progress.held_from_s = held_from_s;
}

static void write_window(struct writer *writer, const struct window *window)
{
    struct progress *progress = &writer->progress;
    /* After the clock has been set back, rows join the oldest window that is still open. */
    int64_t time_s = MAX(window->time_s, progress->open_from_s);
    int64_t closed_s = (time_s + 1) / TIERS_FIRST_STEP_S * TIERS_FIRST_STEP_S;

    if (progress->has_written)
        write_identities(writer, window);
    else
        write_first_identities(writer, window);
    progress->has_written = true;
    write_measurements(writer, window, time_s);
    /* With the clock set back, one second's rows stand for many windows, held or not. */
    write_held(writer, time_s == window->time_s && window->held_from_s >= progress->open_from_s
                           ? window->held_from_s
                           : 0);
    /* The size cap holds also while the clock catches up. */
    if (closed_s <= progress->open_from_s &&
        (time_s == window->time_s || progress->sequence % TIERS_FIRST_STEP_S))
        return;
    /* A new store has nothing to roll up yet. */
    if ((progress->sequence > 1 || closed_s > time_s) &&
        tiers_advance(&writer->statements, &writer->retention, time_s + 1))
        ids_forget(writer->ids);
    progress->open_from_s = closed_s;
    progress->size_bytes = statements_run(&writer->statements, "file_bytes", NULL);
}

bool writer_write(struct writer *writer, struct window *const *windows, size_t count,
                  GError **error)
{
    struct statements *statements = &writer->statements;
    struct progress before = writer->progress;

    statements_run(statements, "begin", NULL);
    for (size_t i = 0; i < count && !statements->error; i++)
        write_window(writer, windows[i]);
    statements_run(statements, "commit", NULL);
    if (statements_check(statements, error))
        return true;
    if (!sqlite3_get_autocommit(statements->db))
        sql_exec(statements->db, "ROLLBACK", NULL);
    /* On a full disk, emptying the log is the only room to be had. */
    sqlite3_wal_checkpoint_v2(statements->db, NULL, SQLITE_CHECKPOINT_PASSIVE, NULL, NULL);
    ids_forget(writer->ids);
    tree_forget(writer->code.tree);
    writer->progress = before;
    return false;
}

int64_t writer_size_bytes(const struct writer *writer)
{
    return writer->progress.size_bytes;
}
