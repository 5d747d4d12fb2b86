#include "cmd/scribe.h"

#include <stdio.h>

#include "store/quota.h"

#define BACKLOG_MAX_WINDOWS 120
/* Windows that hold nothing but the fact that they were observed are written together. */
#define QUIET_MAX_WINDOWS 10

struct scribe {
    struct writer *writer;
    struct quota *quota;
    struct functions *functions;
    struct sites *sites;
    int awaits_sites; /* which quiet windows must not hold up */
    GThread *thread;
    GAsyncQueue *queue; /* of arrays of windows; an empty one ends the thread */
    GPtrArray *unwritten;
    int backlog_windows;

    /* The collector's. */
    GPtrArray *quiet;
    struct window *given_up;

    GMutex lock;
    int64_t size_bytes;
    GError *failure;
};

static void write_unwritten(struct scribe *scribe, bool is_last)
{
    GPtrArray *windows = scribe->unwritten;
    GError *failure = NULL;

    if (writer_write(scribe->writer, (struct window **)windows->pdata, windows->len, &failure)) {
        g_atomic_int_add(&scribe->backlog_windows, -(int)windows->len);
        g_ptr_array_set_size(windows, 0);
    }
    if (failure && !scribe->failure && !is_last)
        fprintf(stderr, "%s: cannot write to the store, and will try again: %s\n", g_get_prgname(),
                failure->message);

    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&scribe->lock);

    g_clear_error(&scribe->failure);
    scribe->failure = failure;
    scribe->size_bytes = writer_size_bytes(scribe->writer);
}

static void take_windows(struct scribe *scribe, GPtrArray *windows, bool is_last)
{
    for (guint i = 0; i < windows->len; i++) {
        bool is_final = is_last && i == windows->len - 1;

        quota_apply(scribe->quota, windows->pdata[i]);
        g_atomic_int_set(&scribe->awaits_sites,
                         sites_take(scribe->sites, windows->pdata[i], is_final));
        functions_take(scribe->functions, windows->pdata[i], is_final);
        g_ptr_array_add(scribe->unwritten, windows->pdata[i]);
    }
    g_ptr_array_unref(windows);
    write_unwritten(scribe, is_last);
}

static void *keep_writing(void *data)
{
    struct scribe *scribe = data;

    for (;;) {
        GPtrArray *windows = g_async_queue_timeout_pop(scribe->queue, (scribe->failure ? 5 : 3600) *
                                                                          (guint64)G_USEC_PER_SEC);

        if (windows && !windows->len) {
            g_ptr_array_unref(windows);
            return NULL;
        }
        /* With a full backlog no window comes, and only trying again can end that. */
        if (windows)
            take_windows(scribe, windows, false);
        else if (scribe->failure)
            write_unwritten(scribe, false);
    }
}

struct scribe *scribe_new(struct writer *writer, struct functions *functions, struct sites *sites)
{
    struct scribe *scribe = g_new(struct scribe, 1);

    *scribe = (struct scribe){
        .writer = writer,
        .quota = quota_new(QUOTA_PER_HOUR),
        .functions = functions,
        .sites = sites,
        .queue = g_async_queue_new(),
        .unwritten = g_ptr_array_new_with_free_func((GDestroyNotify)window_free),
        .quiet = g_ptr_array_new(),
        .size_bytes = writer_size_bytes(writer),
    };
    g_mutex_init(&scribe->lock);
    return scribe;
}

static bool is_quiet(const struct window *window)
{
    return !(window->sources->len || window->jobs->len || window->processes->len ||
             (window->usage->len && !window->is_upkeep) || window->phases->len ||
             window->energy->len || window->gpus->len || window->losses->len || window->gaps->len);
}

static GPtrArray *gather(struct scribe *scribe, struct window *window)
{
    if (scribe->given_up)
        g_ptr_array_add(scribe->quiet, g_steal_pointer(&scribe->given_up));
    g_ptr_array_add(scribe->quiet, window);
    return scribe->quiet;
}

void scribe_add(struct scribe *scribe, struct window *window)
{
    if (g_atomic_int_get(&scribe->backlog_windows) >= BACKLOG_MAX_WINDOWS) {
        if (!scribe->given_up)
            scribe->given_up = window_new();
        window_give_up(window, scribe->given_up);
        return;
    }
    GPtrArray *windows = gather(scribe, window);

    if (is_quiet(window) && !g_atomic_int_get(&scribe->awaits_sites) &&
        windows->len < QUIET_MAX_WINDOWS && (window->time_s + 1) % FUNCTIONS_STEP_S)
        return;
    if (!scribe->thread)
        scribe->thread = g_thread_new("scribe", keep_writing, scribe);
    g_atomic_int_add(&scribe->backlog_windows, windows->len);
    g_async_queue_push(scribe->queue, windows);
    scribe->quiet = g_ptr_array_new();
}

bool scribe_finish(struct scribe *scribe, struct window *window, GError **error)
{
    if (scribe->thread) {
        g_async_queue_push(scribe->queue, g_ptr_array_new());
        g_thread_join(scribe->thread);
    }
    take_windows(scribe, gather(scribe, window), true);
    writer_free(scribe->writer);
    quota_free(scribe->quota);
    functions_free(scribe->functions);
    sites_free(scribe->sites);
    g_ptr_array_unref(scribe->unwritten);
    g_async_queue_unref(scribe->queue);
    g_mutex_clear(&scribe->lock);

    g_autofree struct scribe *finished = scribe;

    if (finished->failure)
        g_propagate_prefixed_error(error, finished->failure, "cannot write to the store: ");
    return !finished->failure;
}

struct scribe_state scribe_state(struct scribe *scribe)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&scribe->lock);

    return (struct scribe_state){ scribe->size_bytes, g_atomic_int_get(&scribe->backlog_windows),
                                  scribe->failure ? g_strdup(scribe->failure->message) : NULL };
}
