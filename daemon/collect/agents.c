#include "collect/agents.h"

#include "collect/pace.h"
#include "collect/site_table.h"
#include "model/each.h"
#include "model/search.h"
#include "opener/opener.h"

/* A program can hold several copies of the library, such as a static one and a plugin's. */
#define COPIES_MAX 4
/* Each is a mapping, and a process may have 65,530. */
#define AGENTS_MAX 32768
#define AGENTS_PER_USER_MAX 8192
/* Threads and their paths, over all of one user's agents. Each takes about 100 bytes. */
#define PATHS_PER_USER_MAX (1 << 20)
/* Of nested teams, the outer ones beyond these give their workers no phases. */
#define ANCESTORS_MAX 4

struct user {
    uint32_t agents; /* attached or detached */
    uint32_t allowance;
    uint64_t wrapped_totals; /* of its attachments */
};

struct attachment {
    struct process *process;
    guint place; /* in `attached` */
    struct user *user;
    struct batch *batch;
    struct agent_reader *readers[COPIES_MAX];
    unsigned count;
    /* Thread ids to and from the process's own, if those differ from ours. */
    GHashTable *inner_tids, *outer_tids;
    struct site_table *sites;
    struct pace pace;
};

struct agents {
    struct roster *roster;
    struct batch *batch;
    GArray *earlier_cursors;
    GPtrArray *attached, *detached;
    GHashTable *users; /* by uid */
    struct agent_reading reading;
    uint64_t windows;
};

static void attachment_free(void *data)
{
    struct attachment *attachment = data;

    for (unsigned i = 0; i < attachment->count; i++)
        agent_reader_free(attachment->readers[i]);
    g_clear_pointer(&attachment->inner_tids, g_hash_table_unref);
    g_clear_pointer(&attachment->outer_tids, g_hash_table_unref);
    g_clear_pointer(&attachment->sites, site_table_free);
    attachment->user->agents--;
    process_unref(attachment->process);
    g_free(attachment);
}

struct agents *agents_new(struct roster *roster, struct batch *batch, GArray *cursors)
{
    struct agents *agents = g_new(struct agents, 1);

    *agents = (struct agents){
        roster,
        batch,
        g_array_ref(cursors),
        g_ptr_array_new(),
        g_ptr_array_new_with_free_func(attachment_free),
        g_hash_table_new_full(NULL, NULL, NULL, g_free),
        { g_array_new(FALSE, FALSE, sizeof(struct phase_total)),
          g_array_new(FALSE, FALSE, sizeof(struct phase_cursor)) },
    };
    return agents;
}

void agents_free(struct agents *agents)
{
    EACH_POINTER (struct attachment, attachment, agents->attached)
        attachment_free(attachment);
    g_ptr_array_unref(agents->attached);
    g_ptr_array_unref(agents->detached);
    g_array_unref(agents->earlier_cursors);
    g_hash_table_unref(agents->users);
    g_array_unref(agents->reading.totals);
    g_array_unref(agents->reading.cursors);
    g_free(agents);
}

static uint32_t look_up(GHashTable *table, uint32_t key)
{
    return GPOINTER_TO_UINT(g_hash_table_lookup(table, GUINT_TO_POINTER(key)));
}

static void put(GHashTable *table, uint32_t key, uint32_t value)
{
    g_hash_table_insert(table, GUINT_TO_POINTER(key), GUINT_TO_POINTER(value));
}

static void resume(struct agents *agents, int64_t process, struct agent_reader *reader)
{
    const struct cursor_row *rows = (void *)agents->earlier_cursors->data;
    guint count = agents->earlier_cursors->len;
    g_autoptr(GArray) cursors = g_array_new(FALSE, FALSE, sizeof(struct phase_cursor));

    for (size_t i = SEARCH_FIRST(row, count, rows[row].process >= process);
         i < count && rows[i].process == process; i++)
        g_array_append_val(cursors, rows[i].cursor);
    if (cursors->len)
        agent_reader_resume(reader, (void *)cursors->data, cursors->len);
}

/* Gives 0 for a thread that is not known. */
static uint32_t translate(GHashTable *tids, uint32_t tid)
{
    return tids ? look_up(tids, tid) : tid;
}

/* Returns false if that is not on record. */
static bool place_thread(const struct attachment *attachment, uint32_t tid, uint64_t time_ns,
                         struct phase_path **path, uint64_t *site)
{
    uint32_t inner_tid = translate(attachment->inner_tids, tid);
    bool is_placed = inner_tid;

    for (unsigned i = 0; i < attachment->count && !*path && is_placed; i++)
        is_placed = agent_reader_place(attachment->readers[i], inner_tid, time_ns, path, site);
    return is_placed;
}

/* Only its stack will tell whether the thread inherits their phases, and by then their rings may
 * have been overwritten. A time of 0 leaves them unplaced. */
static void add_ancestors(const struct attachment *attachment, uint64_t time_ns,
                          struct sample *sample)
{
    const struct process *process = attachment->process;
    GArray *ancestors = attachment->batch->window->ancestors;
    struct ancestor ancestor = { .tid = sample->tid };

    if (!sample->tid || sample->tid == process->row.pid)
        return;
    sample->ancestors = ancestors->len + 1;
    for (unsigned count = 1; !ancestor.is_last; count++) {
        uint32_t creator = process->creators ? look_up(process->creators, ancestor.tid) : 0;

        ancestor = (struct ancestor){ .tid = creator ? creator : process->row.pid,
                                      .is_last = !creator || count == ANCESTORS_MAX };
        ancestor.is_unplaced =
            !time_ns || !place_thread(attachment, ancestor.tid, time_ns, &ancestor.path, NULL);
        phase_path_ref(ancestor.path);
        g_array_append_val(ancestors, ancestor);
    }
}

static void unplace_samples(struct agents *agents, struct process *process)
{
    if (!process->samples)
        return;
    EACH (guint, index, process->samples) {
        struct sample *sample = &g_array_index(agents->batch->samples, struct sample, *index);

        sample->is_unplaced |= !sample->path;
        if (sample->is_unplaced)
            add_ancestors(process->agent, 0, sample);
    }
}

static bool has_reader(const struct attachment *attachment, uint64_t id)
{
    for (unsigned i = 0; attachment && i < attachment->count; i++) {
        if (agent_reader_id(attachment->readers[i]) == id)
            return true;
    }
    return false;
}

static struct user *user_of(struct agents *agents, uint32_t uid)
{
    struct user *user = g_hash_table_lookup(agents->users, GUINT_TO_POINTER(uid));

    if (!user) {
        user = g_new(struct user, 1);
        *user = (struct user){ .allowance = PATHS_PER_USER_MAX };
        g_hash_table_insert(agents->users, GUINT_TO_POINTER(uid), user);
    }
    return user;
}

static bool has_room(struct agents *agents, const struct attachment *attachment, uint32_t uid)
{
    if (attachment)
        return attachment->count < COPIES_MAX;
    return agents->attached->len + agents->detached->len < AGENTS_MAX &&
           user_of(agents, uid)->agents < AGENTS_PER_USER_MAX;
}

static void expect_other_tids(struct attachment *attachment)
{
    attachment->inner_tids = g_hash_table_new(NULL, NULL);
    attachment->outer_tids = g_hash_table_new(NULL, NULL);
}

void agents_attach(struct agents *agents, struct process *process, struct agent_reader *reader,
                   uint32_t uid, bool is_late)
{
    struct attachment *attachment = process->agent;
    int64_t id = roster_list(agents->roster, process);

    if (reader && has_reader(attachment, agent_reader_id(reader))) {
        agent_reader_free(reader);
        return;
    }
    if (!reader || !has_room(agents, attachment, uid)) {
        window_add_loss(agents->batch->window, id, LOSS_AGENT_UNREADABLE, 1);
        g_clear_pointer(&reader, agent_reader_free);
        return;
    }
    if (!attachment) {
        attachment = process->agent = g_new(struct attachment, 1);
        *attachment = (struct attachment){ process_ref(process), agents->attached->len,
                                           user_of(agents, uid), agents->batch };
        g_ptr_array_add(agents->attached, attachment);
        attachment->user->agents++;
        if (process->facts && process->facts->is_namespaced)
            expect_other_tids(attachment);
    }
    attachment->readers[attachment->count++] = reader;
    agent_reader_share_allowance(reader, &attachment->user->allowance);
    resume(agents, id, reader);
    if (is_late)
        unplace_samples(agents, process);
}

void agents_follow_space(struct process *process, struct address_space *const *space,
                         const struct code_sink *code)
{
    if (process->agent && !process->agent->sites)
        process->agent->sites = site_table_new(process->row.pid, space, code);
}

void agents_expect_mapping(struct process *process, const struct mapping *mapping, uint64_t time_ns)
{
    if (process->agent && process->agent->sites)
        site_table_expect(process->agent->sites, mapping, time_ns);
}

void agents_learn_threads(struct agents *agents, struct process *process, const GArray *threads)
{
    struct attachment *attachment = process->agent;

    if (!attachment)
        return;
    if (!attachment->inner_tids) {
        expect_other_tids(attachment);
        unplace_samples(agents, process);
    }
    /* Threads that have exited stay known for their last totals, but not for ever. */
    if (g_hash_table_size(attachment->inner_tids) > 2 * threads->len + 4096) {
        g_hash_table_remove_all(attachment->inner_tids);
        g_hash_table_remove_all(attachment->outer_tids);
    }
    EACH (struct thread_ids, ids, threads) {
        put(attachment->inner_tids, ids->tid, ids->inner_tid);
        put(attachment->outer_tids, ids->inner_tid, ids->tid);
    }
}

void agents_place(struct process *process, uint64_t time_ns, struct sample *sample)
{
    if (!process->agent)
        return;
    sample->is_unplaced =
        !place_thread(process->agent, sample->tid, time_ns, &sample->path, &sample->site);
    add_ancestors(process->agent, time_ns, sample);
}

void agents_thread_started(struct process *process, uint32_t tid, uint32_t creator_tid)
{
    if (creator_tid && creator_tid != process->row.pid) {
        if (!process->creators)
            process->creators = g_hash_table_new(NULL, NULL);
        put(process->creators, tid, creator_tid);
    } else if (process->creators) {
        g_hash_table_remove(process->creators, GUINT_TO_POINTER(tid));
    }
}

void agents_thread_exited(struct process *process, uint32_t tid, uint64_t time_ns)
{
    const struct attachment *attachment = process->agent;

    if (process->creators)
        g_hash_table_remove(process->creators, GUINT_TO_POINTER(tid));
    tid = attachment ? translate(attachment->inner_tids, tid) : 0;
    for (unsigned i = 0; tid && i < attachment->count; i++)
        agent_reader_thread_exited(attachment->readers[i], tid, time_ns);
}

static struct site *site_of(const struct attachment *attachment, const struct phase_total *total)
{
    if (!total->site || !total->path || !attachment->sites)
        return NULL;
    /* An OpenMP region or task may be known by the function that the compiler made of its body. */
    return site_table_find(attachment->sites, total->site,
                           g_str_has_prefix(total->path->name, "omp_"), total->began_ns);
}

static void read_totals(struct agents *agents, struct attachment *attachment, uint64_t ended_ns,
                        bool is_last)
{
    struct agent_reading *reading = &agents->reading;
    struct window *window = agents->batch->window;
    int64_t process = attachment->process->row.id;
    uint32_t wrapped_totals = 0;

    reading->skips_wrapped = !ended_ns && !is_last &&
                             !pace_is_due(&attachment->pace, attachment->user->wrapped_totals,
                                          agents->windows + attachment->place);
    for (unsigned i = 0; i < attachment->count; i++)
        agent_reader_read(attachment->readers[i], ended_ns, reading);
    if (attachment->sites)
        site_table_retry(attachment->sites);
    EACH (struct phase_total, total, reading->totals) {
        struct site *site = site_ref(site_of(attachment, total));

        total->tid = translate(attachment->outer_tids, total->tid);
        phase_path_ref(total->path);
        attachment->process->subject.families |= phase_path_family(total->path);
        wrapped_totals += total->path && total->path->origin == PHASE_RUNTIME;
        g_array_append_val(window->phases, ((struct phase_row){ process, *total, site }));
    }
    if (reading->skips_wrapped)
        reading->losses[LOSS_LATE_READINGS]++;
    else
        pace_note_reading(&attachment->pace, &attachment->user->wrapped_totals,
                          ended_ns ? 0 : wrapped_totals);
    EACH (struct phase_cursor, cursor, reading->cursors) {
        if (!ended_ns)
            g_array_append_val(window->cursors, ((struct cursor_row){ process, *cursor }));
    }
    for (int kind = 0; kind < LOSS_KINDS; kind++)
        window_add_loss(window, process, kind, reading->losses[kind]);
    *reading = (struct agent_reading){ g_array_set_size(reading->totals, 0),
                                       g_array_set_size(reading->cursors, 0) };
}

void agents_detach(struct agents *agents, struct process *process, uint64_t ended_ns)
{
    struct attachment *attachment = g_steal_pointer(&process->agent);

    if (!attachment)
        return;
    read_totals(agents, attachment, ended_ns, true);
    ((struct attachment *)agents->attached->pdata[agents->attached->len - 1])->place =
        attachment->place;
    g_ptr_array_remove_index_fast(agents->attached, attachment->place);
    g_ptr_array_add(agents->detached, attachment);
}

unsigned agents_count(const struct agents *agents)
{
    return agents->attached->len;
}

uint64_t agents_take_reach_ns(struct agents *agents)
{
    uint64_t least_ns = UINT64_MAX;

    EACH_POINTER (struct attachment, attachment, agents->attached) {
        for (unsigned i = 0; i < attachment->count; i++) {
            uint64_t reach_ns = agent_reader_take_reach_ns(attachment->readers[i]);

            least_ns = MIN(least_ns, reach_ns);
        }
    }
    return least_ns;
}

void agents_close_window(struct agents *agents, bool is_last)
{
    EACH_POINTER (struct attachment, attachment, agents->attached)
        read_totals(agents, attachment, 0, is_last);
    agents->windows++;
}

void agents_next_window(struct agents *agents)
{
    g_ptr_array_set_size(agents->detached, 0);
}
