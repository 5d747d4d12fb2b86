#include "store/tiers.h"

#include <sys/statvfs.h>

#include "model/units.h"
#include "store/tree.h"

#define TIERS 5
#define MINUTE_S 60
#define HOUR_S 3600
#define DAY_S (24 * HOUR_S)
#define SPARE_MAX_BYTES (64 << 20)

/* The hourly tier is kept until the size cap. */
static const struct {
    int64_t totals_s, functions_s;
} kept_for[TIERS - 1] = {
    { 5 * MINUTE_S, 5 * MINUTE_S },
    { 5 * MINUTE_S, 5 * MINUTE_S },
    { 2 * HOUR_S, 2 * HOUR_S },
    { 7 * DAY_S, 6 * HOUR_S },
};

struct tiers {
    struct statements *statements;
    struct tier {
        int64_t step_s, kept_from_s, closed_until_s, functions_from_s;
    } at[TIERS];
    int count;
};

static void take_tier(sqlite3_stmt *row, void *data)
{
    struct tiers *tiers = data;

    if (tiers->count < TIERS)
        tiers->at[tiers->count++] =
            (struct tier){ sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1),
                           sqlite3_column_int64(row, 2), sqlite3_column_int64(row, 3) };
}

static bool load(struct tiers *tiers, struct statements *statements)
{
    *tiers = (struct tiers){ statements };
    statements_each(statements, "tiers", NULL, take_tier, tiers);
    if (tiers->count < TIERS && !statements->error)
        error_set(&statements->error, ERROR_FAILED, "the store's table of tiers is damaged");
    return !statements->error;
}

int64_t tiers_open_from_s(struct statements *statements)
{
    struct tiers tiers;

    return load(&tiers, statements) ? tiers.at[1].closed_until_s : 0;
}

static void roll_up(struct tiers *tiers, int64_t now_s)
{
    for (int i = 1; i < TIERS; i++) {
        struct tier *tier = &tiers->at[i];
        int64_t until_s = round_down(now_s, tier->step_s);

        if (until_s <= tier->closed_until_s)
            continue;
        statements_run_file(tiers->statements, "roll_up.sql",
                            VALUES(integer(tiers->at[i - 1].step_s), integer(tier->step_s),
                                   integer(tier->closed_until_s), integer(until_s)));
        if (tier->step_s == MINUTE_S)
            statements_run_file(tiers->statements, "programs.sql",
                                VALUES(integer(tier->closed_until_s)));
        if (tier->step_s == HOUR_S)
            tree_note_locations(tiers->statements, tier->closed_until_s, until_s);
        tier->closed_until_s = until_s;
    }
}

static void drop_functions_before(struct tiers *tiers, int index, int64_t time_s)
{
    statements_run_file(tiers->statements, "age_functions.sql",
                        VALUES(integer(tiers->at[index].step_s), integer(time_s)));
}

static void drop_before(struct tiers *tiers, int index, int64_t time_s)
{
    drop_functions_before(tiers, index, time_s);
    statements_run_file(tiers->statements, "age.sql",
                        VALUES(integer(tiers->at[index].step_s), integer(time_s)));
}

static void age(struct tiers *tiers, int64_t now_s)
{
    for (int i = 0; i < TIERS - 1; i++) {
        int64_t grain_s = MAX(tiers->at[i + 1].step_s, MINUTE_S);
        int64_t from_s = round_down(now_s - kept_for[i].totals_s, grain_s);
        int64_t functions_from_s = round_down(now_s - kept_for[i].functions_s, grain_s);

        if (from_s > tiers->at[i].kept_from_s)
            drop_before(tiers, i, from_s);
        if (functions_from_s > MAX(from_s, tiers->at[i].functions_from_s))
            drop_functions_before(tiers, i, functions_from_s);
    }
}

static int64_t oldest_s(struct tiers *tiers, int index)
{
    return statements_run(tiers->statements, "oldest", VALUES(integer(tiers->at[index].step_s)));
}

/* Drops the oldest of the finest windows that a coarser one stands for. */
static bool thin(struct tiers *tiers)
{
    for (int i = 0; i < TIERS - 1; i++) {
        const struct tier *coarser = &tiers->at[i + 1];
        int64_t from_s = oldest_s(tiers, i);

        if (from_s < 0 || from_s >= coarser->closed_until_s)
            continue;
        /* An eighth at a time, so that a long history needs few rounds. */
        from_s += (coarser->closed_until_s - from_s) / 8;
        drop_before(tiers, i, round_down(from_s, coarser->step_s) + coarser->step_s);
        return true;
    }
    return false;
}

/* Drops at least one hour, and about that share of those before before_s. */
static bool drop_oldest_hours(struct tiers *tiers, int64_t before_s, double share)
{
    int64_t hours = statements_run(tiers->statements, "hours_before", VALUES(integer(before_s)));

    if (hours <= 0)
        return false;
    int64_t until_s =
        statements_run(tiers->statements, "hour_end", VALUES(integer((int64_t)(hours * share))));

    for (int i = 0; i < TIERS; i++)
        drop_before(tiers, i, until_s);
    tree_note_locations(tiers->statements, tiers->at[TIERS - 1].closed_until_s, INT64_MAX);
    statements_run_file(tiers->statements, "forget.sql", VALUES(integer(until_s)));
    return true;
}

/* What the file has and the disk can add, less a part for the log and the next roll-up. */
static int64_t disk_limit_bytes(struct statements *statements)
{
    struct statvfs disk;

    if (statvfs(sqlite3_db_filename(statements->db, "main"), &disk) < 0 || !disk.f_blocks)
        return INT64_MAX;
    double room_bytes =
        (double)disk.f_bavail * disk.f_frsize + statements_run(statements, "file_bytes", NULL);

    return MIN(room_bytes - MIN(room_bytes / 4, SPARE_MAX_BYTES), 0x1p62);
}

/* History older than a day goes first, then detail, and then the rest of the history. */
static bool make_room(struct tiers *tiers, const struct retention *retention, int64_t now_s)
{
    struct statements *statements = tiers->statements;
    bool has_forgotten = false;
    int64_t used_bytes, max_bytes = retention->max_bytes;

    if (retention->is_rolling) {
        int64_t disk_bytes = disk_limit_bytes(statements);

        max_bytes = MIN(max_bytes, disk_bytes);
    }
    while ((used_bytes = statements_run(statements, "used_bytes", NULL)) > max_bytes) {
        /* Each round reads every name, so a cap that has been lowered must not take one an hour. */
        double share = (double)(used_bytes - max_bytes) / used_bytes / 4;

        if (!retention->is_rolling || !drop_oldest_hours(tiers, now_s - DAY_S, share)) {
            if (thin(tiers))
                continue;
            if (!retention->is_rolling || !drop_oldest_hours(tiers, now_s, share))
                break;
        }
        has_forgotten = true;
    }
    /* Only for the cap: whatever fills the disk would take each freed page, and so all history. */
    if (statements_run(statements, "file_bytes", NULL) > retention->max_bytes)
        statements_run(statements, "vacuum", NULL);
    return has_forgotten;
}

bool tiers_advance(struct statements *statements, const struct retention *retention, int64_t now_s)
{
    struct tiers tiers;

    if (!load(&tiers, statements))
        return false;
    roll_up(&tiers, now_s);
    if (retention->is_rolling)
        age(&tiers, now_s);
    return make_room(&tiers, retention, now_s);
}
