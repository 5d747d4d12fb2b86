#include "store/merge.h"

#include "store/packing.h"

struct merge {
    GArray *shares;
    bool is_damaged;
};

static void add_row(sqlite3_context *context, int count, sqlite3_value **values)
{
    struct merge *merge = sqlite3_aggregate_context(context, sizeof *merge);
    const void *packed = sqlite3_value_blob(values[2]);

    if (!merge) {
        sqlite3_result_error_nomem(context);
        return;
    }
    if (!merge->shares)
        merge->shares = g_array_new(FALSE, FALSE, sizeof(struct stack_share));
    merge->is_damaged |= !packing_read_shares(merge->shares, sqlite3_value_int64(values[0]),
                                              sqlite3_value_int64(values[1]), packed,
                                              sqlite3_value_bytes(values[2]));
}

static void finish(sqlite3_context *context)
{
    struct merge *merge = sqlite3_aggregate_context(context, 0);

    if (!merge)
        return;
    g_autoptr(GArray) shares = merge->shares;
    /* An error would stop every later write, so damage stays damage, for readers to report. */
    g_autoptr(GBytes) packed =
        merge->is_damaged ? g_bytes_new_static("", 1) : packing_write_shares(shares);
    size_t size_bytes;
    const void *data = g_bytes_get_data(packed, &size_bytes);

    sqlite3_result_blob64(context, data ? data : "", size_bytes, SQLITE_TRANSIENT);
}

bool merge_register(sqlite3 *db, GError **error)
{
    return sqlite3_create_function(db, "merge_stacks", 3, SQLITE_UTF8, NULL, NULL, add_row,
                                   finish) == SQLITE_OK ||
           sql_fail(db, error);
}
