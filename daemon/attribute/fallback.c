#include "attribute/fallback.h"

#include <math.h>

#include "model/each.h"

struct share {
    struct phase_path *path;
    double until_ns; /* this share and those before it */
};

struct thread {
    int64_t process;
    uint32_t tid;
    GArray *shares;
    double total_ns, turn;
};

static guint thread_hash(gconstpointer key)
{
    const struct thread *thread = key;

    return thread->process * 1000003 + thread->tid;
}

static gboolean thread_equal(gconstpointer a, gconstpointer b)
{
    const struct thread *x = a, *y = b;

    return x->process == y->process && x->tid == y->tid;
}

static void thread_free(void *thread)
{
    g_array_unref(((struct thread *)thread)->shares);
    g_free(thread);
}

static GHashTable *threads_from_totals(const struct window *window)
{
    GHashTable *threads = g_hash_table_new_full(thread_hash, thread_equal, thread_free, NULL);

    EACH (struct phase_row, row, window->phases) {
        struct thread key = { row->process, row->total.tid };
        struct thread *thread = g_hash_table_lookup(threads, &key);

        if (!thread) {
            thread = g_new(struct thread, 1);
            *thread = key;
            /* From a fixed start, a thread with one sample a window would always get one phase. */
            thread->turn = fmod((double)(window->time_s + key.tid) * M_SQRT2, 1);
            thread->shares = g_array_new(FALSE, FALSE, sizeof(struct share));
            g_hash_table_add(threads, thread);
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
    guint low = 0, high = thread->shares->len;
    double at_ns;

    thread->turn = fmod(thread->turn + step, 1);
    at_ns = thread->turn * MAX(thread->total_ns, alive_ns);
    while (low < high) {
        guint middle = (low + high) / 2;

        if (shares[middle].until_ns > at_ns)
            high = middle;
        else
            low = middle + 1;
    }
    return low < thread->shares->len ? shares[low].path : NULL;
}

void fallback_place_samples(struct batch *batch)
{
    g_autoptr(GHashTable) threads = NULL;

    EACH (struct sample, sample, batch->samples) {
        if (!sample->is_unplaced)
            continue;
        struct thread key = { sample->subject->process, sample->tid };
        struct thread *thread;

        if (!threads)
            threads = threads_from_totals(batch->window);
        thread = g_hash_table_lookup(threads, &key);
        if (thread) {
            sample->path = deal(thread, sample->subject->alive_ns);
        } else {
            /* How long the short threads lived outside their phases is not known. */
            key.tid = 0;
            thread = g_hash_table_lookup(threads, &key);
            sample->path = thread ? deal(thread, 0) : NULL;
        }
        window_add_loss(batch->window, subject_counted_as(sample->subject)->process,
                        LOSS_FALLBACK_SAMPLES, 1);
    }
}
