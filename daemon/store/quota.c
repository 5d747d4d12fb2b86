#include "store/quota.h"

#include "model/each.h"
#include "model/hash.h"

#define HOUR_S 3600

/* Keys are hashes, since each thread has its own copy of a path. A collision lets one more row in,
 * and the random seed keeps a program from arranging that. */
#define KEY(hash) ((gpointer)(uintptr_t)(hash))

/* What one job has used this hour. */
struct account {
    unsigned paths, threads;
    /* Totals that have a size, or a site and no size: without a peer, and with one. */
    unsigned sizes[2], sites[2];
    unsigned peers; /* that have neither */
};

struct member {
    int64_t job; /* or minus the process's id */
    int hours_since_end;
    bool has_ended;
};

struct quota {
    unsigned limit;
    uint64_t seed;
    int64_t hour;
    GHashTable *members;  /* by process */
    GHashTable *accounts; /* by job */
    GHashTable *admitted;
    GHashTable *others; /* the stand-in phases, by their parent's hash */
    GHashTable *hashes; /* of this window's paths, by serial */
};

static GHashTable *table_new(GDestroyNotify free_value)
{
    return g_hash_table_new_full(NULL, NULL, NULL, free_value);
}

struct quota *quota_new(unsigned limit)
{
    struct quota *quota = g_new(struct quota, 1);

    *quota = (struct quota){
        .limit = limit,
        .seed = (uint64_t)g_random_int() << 32 | g_random_int(),
        .members = table_new(g_free),
        .accounts = table_new(g_free),
        .admitted = table_new(NULL),
        .others = table_new((GDestroyNotify)phase_path_unref),
        .hashes = table_new(NULL),
    };
    return quota;
}

void quota_free(struct quota *quota)
{
    g_hash_table_unref(quota->members);
    g_hash_table_unref(quota->accounts);
    g_hash_table_unref(quota->admitted);
    g_hash_table_unref(quota->others);
    g_hash_table_unref(quota->hashes);
    g_free(quota);
}

/* The agent's limit on depth bounds the recursion, here and below. */
static uint64_t path_hash(struct quota *quota, const struct phase_path *path)
{
    if (!path)
        return quota->seed;
    uint64_t hash = (uintptr_t)g_hash_table_lookup(quota->hashes, KEY(path->serial));

    if (hash)
        return hash;
    hash = hash_mix(path_hash(quota, path->parent), path->origin);
    hash = hash_text(hash, path->name);
    g_hash_table_insert(quota->hashes, KEY(path->serial), KEY(hash));
    return hash;
}

static uint64_t path_key(struct quota *quota, int64_t process, const struct phase_path *path)
{
    return hash_mix(path_hash(quota, path), process);
}

static struct account *account_of(struct quota *quota, int64_t process)
{
    const struct member *member = g_hash_table_lookup(quota->members, KEY(process));
    int64_t job = member ? member->job : -process;
    struct account *account = g_hash_table_lookup(quota->accounts, KEY(job));

    if (!account) {
        account = g_new0(struct account, 1);
        g_hash_table_insert(quota->accounts, KEY(job), account);
    }
    return account;
}

static bool admit(struct quota *quota, uint64_t key, unsigned *used, unsigned limit)
{
    if (g_hash_table_contains(quota->admitted, KEY(key)))
        return true;
    if (*used == limit)
        return false;
    ++*used;
    g_hash_table_add(quota->admitted, KEY(key));
    return true;
}

/* Admits the path from the outside in. Gives the first phase that had no room, or NULL. */
static struct phase_path *admit_path(struct quota *quota, int64_t process, struct phase_path *path)
{
    uint64_t key = path_key(quota, process, path);
    struct phase_path *refused;

    if (!path || g_hash_table_contains(quota->admitted, KEY(key)))
        return NULL;
    refused = admit_path(quota, process, path->parent);
    if (refused)
        return refused;
    return admit(quota, key, &account_of(quota, process)->paths, quota->limit) ? NULL : path;
}

static struct phase_path *other_phase(struct quota *quota, struct phase_path *parent)
{
    uint64_t hash = path_hash(quota, parent);
    struct phase_path *other = g_hash_table_lookup(quota->others, KEY(hash));

    if (!other) {
        other = phase_path_new(parent, QUOTA_OTHER_PHASE, PHASE_USER);
        g_hash_table_insert(quota->others, KEY(hash), other);
    }
    return other;
}

enum verdict {
    KEPT,
    MERGED,
    MERGED_INSIDE, /* with a phase around it */
};

static uint64_t series_key(struct quota *quota, const struct series_key *series)
{
    return hash_mix(path_key(quota, series->process, series->path), series->tid);
}

static enum verdict judge(struct quota *quota, struct series_key *series)
{
    uint64_t key = series_key(quota, series);
    struct phase_path *path = series->path, *refused;

    if (g_hash_table_contains(quota->admitted, KEY(key)))
        return KEPT;
    refused = admit_path(quota, series->process, path);
    if (!refused && (!series->tid ||
                     admit(quota, key, &account_of(quota, series->process)->threads, quota->limit)))
        return KEPT;
    series->tid = 0;
    if (!refused)
        return MERGED;
    enum verdict verdict = refused == path ? MERGED : MERGED_INSIDE;

    series->path = phase_path_ref(other_phase(quota, refused->parent));
    phase_path_unref(path);
    return verdict;
}

/* An agent can claim any amount. */
static void add_claim(uint64_t *sum, uint64_t amount)
{
    *sum = MIN(*sum + amount, (uint64_t)INT64_MAX);
}

/* Gives whether the row was added to an earlier one in `sums`. If not, later ones may join it. */
static bool join_earlier(GHashTable *sums, uint64_t key, struct phase_row *row)
{
    struct phase_row *earlier = g_hash_table_lookup(sums, KEY(key));

    if (!earlier) {
        g_hash_table_insert(sums, KEY(key), row);
        return false;
    }
    struct phase_total *sum = &earlier->total, *total = &row->total;

    phase_energy_sum(&earlier->energy, &row->energy);
    add_claim(&sum->calls, total->calls);
    add_claim(&sum->wall_ns, total->wall_ns);
    add_claim(&sum->self_ns, total->self_ns);
    add_claim(&sum->bytes, total->bytes);
    add_claim(&sum->messages, total->messages);
    add_claim(&sum->nested_ns, total->nested_ns);
    return true;
}

static uint64_t total_key(uint64_t series_key, const struct phase_total *total)
{
    return hash_mix(hash_mix(series_key, total->site),
                    ((uint64_t)total->peer + 1) << 32 | total->size_class);
}

/* A total loses its size first, then its site, and only much later its peer, so that the traffic
 * matrix stays exact. Returns whether it lost anything. */
static bool limit_detail(struct quota *quota, struct phase_row *row, uint64_t key, bool has_name,
                         uint64_t losses[LOSS_KINDS])
{
    struct phase_total *total = &row->total;
    struct account *account = account_of(quota, row->process);
    bool has_peer = total->peer >= 0, has_lost = false;

    if (total->size_class && has_name &&
        admit(quota, total_key(key, total), &account->sizes[has_peer], quota->limit))
        return false;
    has_lost = total->size_class;
    total->size_class = 0;
    if (total->site && !(has_name && admit(quota, total_key(key, total), &account->sites[has_peer],
                                           quota->limit))) {
        site_unref(g_steal_pointer(&row->site));
        total->site = 0;
        has_lost = true;
    }
    add_claim(&losses[LOSS_DETAIL], has_lost ? MAX(total->calls, total->messages) : 0);
    if (!has_peer || total->site ||
        admit(quota, total_key(key, total), &account->peers, QUOTA_PEERS * quota->limit))
        return has_lost;
    total->peer = -1;
    add_claim(&losses[LOSS_PEERS], total->messages);
    return true;
}

static void add_losses(struct window *window, int64_t process, uint64_t losses[LOSS_KINDS])
{
    for (enum loss_kind kind = 0; kind < LOSS_KINDS; kind++) {
        window_add_loss(window, process, kind, losses[kind]);
        losses[kind] = 0;
    }
}

/* Unlike sampled rows these can be any number, so they are summed here and not by the store. */
static void limit_phases(struct quota *quota, struct window *window)
{
    g_autoptr(GHashTable) sums = table_new(NULL);
    uint64_t losses[LOSS_KINDS] = { 0 };
    guint kept = 0;

    EACH (struct phase_row, from, window->phases) {
        struct phase_row moved = *from;
        struct phase_row *row = &g_array_index(window->phases, struct phase_row, kept);
        struct phase_total *total = &row->total;
        struct series_key series = { moved.process, moved.total.path, moved.total.tid };
        bool is_last = from + 1 == from_end || from[1].process != moved.process;
        enum verdict verdict = judge(quota, &series);
        bool has_name = series.path == moved.total.path;
        uint64_t key = series_key(quota, &series);

        *from = (struct phase_row){ 0 };
        *row = moved;
        total->path = series.path;
        total->tid = series.tid;
        if (verdict == MERGED_INSIDE) {
            total->wall_ns = total->nested_ns = 0;
            row->energy = (struct phase_energy){ 0 };
        }
        if (verdict != KEPT)
            add_claim(&losses[LOSS_OVER_QUOTA], MAX(total->calls, 1));
        bool is_merged = limit_detail(quota, row, key, has_name, losses) || verdict != KEPT;

        if (is_merged &&
            join_earlier(sums, hash_mix(total_key(key, total), (uintptr_t)row->site), row)) {
            phase_path_unref(g_steal_pointer(&total->path));
            site_unref(g_steal_pointer(&row->site));
        } else {
            kept++;
        }
        if (is_last)
            add_losses(window, moved.process, losses);
    }
    g_array_set_size(window->phases, kept);
}

/* A process's last rows can come after its end, so it stays for a whole hour more. */
static gboolean is_long_gone(void *process, void *value, void *data)
{
    struct member *member = value;

    return member->has_ended && member->hours_since_end++;
}

static void start_hour(struct quota *quota, int64_t hour)
{
    quota->hour = hour;
    g_hash_table_foreach_remove(quota->members, is_long_gone, NULL);
    g_hash_table_remove_all(quota->accounts);
    g_hash_table_remove_all(quota->admitted);
    g_hash_table_remove_all(quota->others);
}

void quota_apply(struct quota *quota, struct window *window)
{
    if (window->time_s / HOUR_S != quota->hour)
        start_hour(quota, window->time_s / HOUR_S);
    EACH (struct process_row, row, window->processes) {
        struct member *member = g_new(struct member, 1);

        *member = (struct member){ row->job ? row->job : -row->id, .has_ended = row->end_ns };
        g_hash_table_insert(quota->members, KEY(row->id), member);
    }
    limit_phases(quota, window);
    EACH (struct usage_row, row, window->usage) {
        if (judge(quota, &row->series) != KEPT)
            window_add_loss(window, row->series.process, LOSS_OVER_QUOTA, row->samples);
    }
    EACH (struct code_row, row, window->code)
        judge(quota, &row->usage.series);
    g_hash_table_remove_all(quota->hashes);
}
