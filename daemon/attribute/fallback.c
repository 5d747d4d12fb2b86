#include "attribute/fallback.h"

#include <math.h>

#include "model/each.h"
#include "model/search.h"

struct share {
    struct phase_path *path;
    double until_ns; /* this share and those before it */
};

struct thread {
    GArray *shares;
    double total_ns, turn;
};

static void *key_of(int64_t process, uint32_t tid)
{
    return GSIZE_TO_POINTER(thread_key(process, tid));
}

static void thread_free(void *thread)
{
    g_array_unref(((struct thread *)thread)->shares);
    g_free(thread);
}

static GHashTable *threads_from_totals(const struct window *window)
{
    GHashTable *threads = g_hash_table_new_full(NULL, NULL, NULL, thread_free);

    EACH (struct phase_row, row, window->phases) {
        void *key = key_of(row->process, row->total.tid);
        struct thread *thread = g_hash_table_lookup(threads, key);

        if (!thread) {
            thread = g_new0(struct thread, 1);
            /* From a fixed start, a thread with one sample a window would always get one phase. */
            thread->turn = fmod((double)(window->time_s + row->total.tid) * M_SQRT2, 1);
            thread->shares = g_array_new(FALSE, FALSE, sizeof(struct share));
            g_hash_table_insert(threads, key, thread);
        }
        thread->total_ns += row->total.self_ns;
        g_array_append_val(thread->shares, ((struct share){ row->total.path, thread->total_ns }));
    }
    return threads;
}

static struct phase_path *deal(struct thread *thread, int64_t alive_ns)
{
    /* Steps of the golden ratio cover the shares evenly, however many samples there are. */
    const double step = 0.6180339887498949;
    const struct share *shares = (void *)thread->shares->data;
    double at_ns;

    thread->turn = fmod(thread->turn + step, 1);
    at_ns = thread->turn * MAX(thread->total_ns, alive_ns);
    size_t dealt = SEARCH_FIRST(i, thread->shares->len, shares[i].until_ns > at_ns);

    return dealt < thread->shares->len ? shares[dealt].path : NULL;
}

/* Makes *threads when it is first needed. */
static struct phase_path *estimate(GHashTable **threads, const struct window *window,
                                   const struct subject *subject, uint32_t tid)
{
    struct thread *thread;

    if (!*threads)
        *threads = threads_from_totals(window);
    thread = g_hash_table_lookup(*threads, key_of(subject->process, tid));
    if (thread)
        return deal(thread, subject->alive_ns);
    /* How long the short threads lived outside their phases is not known. */
    thread = g_hash_table_lookup(*threads, key_of(subject->process, 0));
    return thread ? deal(thread, 0) : NULL;
}

void fallback_place_samples(struct batch *batch)
{
    g_autoptr(GHashTable) threads = NULL;
    struct window *window = batch->window;

    EACH (struct sample, sample, batch->samples) {
        if (sample->is_unplaced) {
            sample->path = estimate(&threads, window, sample->subject, sample->tid);
            window_add_loss(window, subject_counted_as(sample->subject)->process,
                            LOSS_FALLBACK_SAMPLES, 1);
        }
        for (uint32_t next = sample->ancestors; next;) {
            struct ancestor *ancestor =
                &g_array_index(window->ancestors, struct ancestor, next - 1);

            if (ancestor->is_unplaced)
                ancestor->path =
                    phase_path_ref(estimate(&threads, window, sample->subject, ancestor->tid));
            next = ancestor->is_last ? 0 : next + 1;
        }
    }
}
