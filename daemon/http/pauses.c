#include "http/pauses.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "model/each.h"
#include "query/times.h"

#define CHECK_GAP_US (G_USEC_PER_SEC / 2)

struct pauses {
    char *path, *boot_id;
    pauses_enforcer *enforce;
    void *data;
    GThread *keeper;
    GMutex lock;
    GCond changed;
    GArray *all;
    bool is_stopping;
};

static struct pause *pause_at(const struct pauses *pauses, guint index)
{
    return &g_array_index(pauses->all, struct pause, index);
}

static bool is_same(const struct pause *a, const struct pause *b)
{
    return a->uid == b->uid && a->pid == b->pid && strcmp(a->name, b->name) == 0;
}

static bool is_over(const struct pause *pause, const struct pause *unused)
{
    return g_get_real_time() / G_USEC_PER_SEC >= pause->until_s ||
           (pause->pid && kill(pause->pid, 0) < 0 && errno == ESRCH);
}

static bool is_any(const struct pause *pause, const struct pause *unused)
{
    return true;
}

static unsigned drop(struct pauses *pauses,
                     bool (*goes)(const struct pause *pause, const struct pause *like),
                     const struct pause *like)
{
    guint before = pauses->all->len;

    for (guint i = before; i-- > 0;) {
        if (goes(pause_at(pauses, i), like))
            g_array_remove_index(pauses->all, i);
    }
    return before - pauses->all->len;
}

static enum pause_reach find_reach(const struct pauses *pauses)
{
    enum pause_reach reach = PAUSE_NOTHING;

    EACH (struct pause, pause, pauses->all)
        reach = MAX(reach, pause->reach);
    return reach;
}

static void load(struct pauses *pauses)
{
    json_auto_t *file = json_load_file(pauses->path, 0, NULL);
    const json_t *list = json_object_get(file, pauses->boot_id);

    for (size_t i = 0; i < json_array_size(list); i++) {
        json_int_t uid, pid, until_s;
        const char *name;
        int has_gpus;

        if (json_unpack(json_array_get(list, i), "[IIsbI]", &uid, &pid, &name, &has_gpus, &until_s))
            continue;
        struct pause pause = { uid, CLAMP(pid, 0, G_MAXINT), "",
                               has_gpus ? PAUSE_GPUS : PAUSE_COUNTERS, MIN(until_s, TIME_MAX_S) };

        g_strlcpy(pause.name, name, sizeof pause.name);
        g_array_append_val(pauses->all, pause);
    }
}

static void save(const struct pauses *pauses)
{
    json_t *list = json_array();
    json_auto_t *file = json_pack("{so}", pauses->boot_id, list);
    g_autoptr(GError) error = NULL;

    EACH (struct pause, pause, pauses->all)
        json_array_append_new(
            list, json_pack("[IIsbI]", (json_int_t)pause->uid, (json_int_t)pause->pid, pause->name,
                            pause->reach == PAUSE_GPUS, (json_int_t)pause->until_s));
    g_autofree char *text = json_dumps(file, JSON_COMPACT);

    if (!pauses->all->len)
        unlink(pauses->path);
    else if (!g_file_set_contents(pauses->path, text, -1, &error))
        fprintf(stderr, "phasord: a restart would end the pauses: %s\n", error->message);
}

static bool settle(struct pauses *pauses, GError **error)
{
    bool is_enforced = pauses->enforce(pauses->data, find_reach(pauses), error);

    save(pauses);
    g_cond_signal(&pauses->changed);
    return is_enforced;
}

static void *keep(void *data)
{
    struct pauses *pauses = data;

    g_mutex_lock(&pauses->lock);
    while (!pauses->is_stopping) {
        if (drop(pauses, is_over, NULL))
            settle(pauses, NULL);
        if (pauses->all->len)
            g_cond_wait_until(&pauses->changed, &pauses->lock,
                              g_get_monotonic_time() + CHECK_GAP_US);
        else
            g_cond_wait(&pauses->changed, &pauses->lock);
    }
    g_mutex_unlock(&pauses->lock);
    return NULL;
}

struct pauses *pauses_new(const char *path, const char *boot_id)
{
    struct pauses *pauses = g_new0(struct pauses, 1);

    pauses->path = g_strdup(path);
    pauses->boot_id = g_strdup(boot_id ?: "");
    pauses->all = g_array_new(FALSE, FALSE, sizeof(struct pause));
    g_mutex_init(&pauses->lock);
    g_cond_init(&pauses->changed);
    load(pauses);
    drop(pauses, is_over, NULL);
    return pauses;
}

enum pause_reach pauses_reach(struct pauses *pauses)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&pauses->lock);

    return find_reach(pauses);
}

void pauses_start(struct pauses *pauses, pauses_enforcer *enforce, void *data)
{
    pauses->enforce = enforce;
    pauses->data = data;
    pauses->keeper = g_thread_new("pauses", keep, pauses);
}

void pauses_free(struct pauses *pauses)
{
    g_mutex_lock(&pauses->lock);
    pauses->is_stopping = true;
    g_cond_signal(&pauses->changed);
    g_mutex_unlock(&pauses->lock);
    g_clear_pointer(&pauses->keeper, g_thread_join);
    g_mutex_clear(&pauses->lock);
    g_cond_clear(&pauses->changed);
    g_array_unref(pauses->all);
    g_free(pauses->boot_id);
    g_free(pauses->path);
    g_free(pauses);
}

bool pauses_add(struct pauses *pauses, const struct pause *pause, GError **error)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&pauses->lock);
    unsigned others = 0;

    EACH (struct pause, held, pauses->all)
        others += held->uid == pause->uid && !is_same(held, pause);
    if (others >= PAUSES_PER_USER_MAX)
        return error_set(error, ERROR_INVALID, "you have %d pauses already, which is the limit",
                         PAUSES_PER_USER_MAX);
    bool is_renewal = drop(pauses, is_same, pause);

    g_array_append_vals(pauses->all, pause, 1);
    if (settle(pauses, error))
        return true;
    if (!is_renewal && drop(pauses, is_same, pause))
        settle(pauses, NULL);
    return false;
}

unsigned pauses_end(struct pauses *pauses, const struct pause *like)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&pauses->lock);
    unsigned ended = drop(pauses, like ? is_same : is_any, like);

    if (ended)
        settle(pauses, NULL);
    return ended;
}

json_t *pauses_describe(struct pauses *pauses, uint32_t uid, bool is_administrator)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&pauses->lock);
    enum pause_reach reach = find_reach(pauses);
    json_t *list = json_array();

    EACH (struct pause, pause, pauses->all) {
        g_autofree char *until = times_format(pause->until_s * NS_PER_S);

        if (is_administrator || pause->uid == uid)
            json_array_append_new(
                list, json_pack("{sI ss so ss}", "uid", (json_int_t)pause->uid, "name", pause->name,
                                "pid", pause->pid ? json_integer(pause->pid) : json_null(), "until",
                                until));
    }
    return json_pack("{sb sb so}", "paused", reach != PAUSE_NOTHING, "gpus_released",
                     reach == PAUSE_GPUS, "pauses", list);
}
