#include "store/resume.h"

#include <string.h>

static void copy_text(sqlite3_stmt *row, int column, char *to, size_t size_bytes)
{
    const char *from = (const char *)sqlite3_column_text(row, column);

    g_strlcpy(to, from ? from : "", size_bytes);
}

static void take_job(sqlite3_stmt *row, void *jobs)
{
    struct job_row job = {
        .id = sqlite3_column_int64(row, 0),
        .kind = JOB_KUBERNETES,
        .attempt = sqlite3_column_int(row, 2),
        .uid = sqlite3_column_int64(row, 3),
        .start_ns = sqlite3_column_int64(row, 4),
    };

    while (job.kind > JOB_COMMAND &&
           g_strcmp0(job_kind_name(job.kind), (const char *)sqlite3_column_text(row, 1)) != 0)
        job.kind--;
    copy_text(row, 5, job.name, sizeof job.name);
    copy_text(row, 6, job.account, sizeof job.account);
    copy_text(row, 7, job.alias, sizeof job.alias);
    g_array_append_val(jobs, job);
}

static void take_process(sqlite3_stmt *row, void *processes)
{
    struct process_row process = {
        .id = sqlite3_column_int64(row, 0),
        .job = sqlite3_column_int64(row, 1),
        .pid = sqlite3_column_int64(row, 2),
        .rank = sqlite3_column_int(row, 3),
        .start_ns = sqlite3_column_int64(row, 4),
        .start_ticks = sqlite3_column_int64(row, 5),
    };

    g_array_append_val(processes, process);
}

static void take_cursor(sqlite3_stmt *row, void *cursors)
{
    struct cursor_row cursor = {
        sqlite3_column_int64(row, 0),
        { sqlite3_column_int64(row, 1), sqlite3_column_int64(row, 2), sqlite3_column_int64(row, 3),
          sqlite3_column_int64(row, 4), sqlite3_column_int64(row, 5),
          sqlite3_column_int64(row, 6) },
    };

    g_array_append_val(cursors, cursor);
}

void resume_read(struct statements *statements, int64_t node, const char *boot_id,
                 struct resumption *resumption)
{
    const struct value *this_boot = VALUES(integer(node), text(boot_id));

    *resumption = (struct resumption){
        statements_run(statements, "last_job", NULL),
        statements_run(statements, "last_process", NULL),
        g_array_new(FALSE, FALSE, sizeof(struct job_row)),
        g_array_new(FALSE, FALSE, sizeof(struct process_row)),
        g_array_new(FALSE, FALSE, sizeof(struct cursor_row)),
    };
    if (!resumption->last_process)
        return;
    statements_each(statements, "running_jobs", this_boot, take_job, resumption->jobs);
    statements_each(statements, "running_processes", this_boot, take_process,
                    resumption->processes);
    statements_each(statements, "cursors", NULL, take_cursor, resumption->cursors);
}
