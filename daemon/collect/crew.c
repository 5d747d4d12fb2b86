#include "collect/crew.h"

#include "model/each.h"

#define SLOW_US 5000

static void *work(void *data);

void crew_init(struct crew *crew, gint64 watch_us)
{
    *crew = (struct crew){ .chores = g_ptr_array_new(), .watch_us = watch_us };
    g_mutex_init(&crew->lock);
    g_cond_init(&crew->changed);
    g_cond_init(&crew->relief);
    g_cond_init(&crew->progress);
}

/* Sees to it that a thread looks for the next chore. */
static void call_lookout(struct crew *crew)
{
    if (crew->has_lookout) {
        g_cond_signal(&crew->changed);
    } else if (crew->spare) {
        g_cond_signal(&crew->relief);
    } else if (crew->running == crew->threads) {
        GThread *thread = g_thread_try_new("meters", work, crew, NULL);

        crew->threads += thread != NULL;
        g_clear_pointer(&thread, g_thread_unref);
    }
}

/* Of those that are due together, the slow come last. */
static struct chore *find_next(const struct crew *crew, gint64 now_us)
{
    struct chore *next = NULL;

    EACH_POINTER (struct chore, chore, crew->chores) {
        if (chore->running_us)
            continue;
        if (chore->due_us <= now_us && !chore->is_slow)
            return chore;
        if (!next || chore->due_us < next->due_us)
            next = chore;
    }
    return next;
}

static bool is_any_held_up(const struct crew *crew, gint64 now_us)
{
    EACH_POINTER (struct chore, chore, crew->chores) {
        if (chore->running_us && now_us - chore->running_us > SLOW_US)
            return true;
    }
    return false;
}

static void run(struct crew *crew, struct chore *chore, gint64 now_us)
{
    chore->running_us = now_us;
    chore->due_us = CHORE_NEVER;
    crew->running++;
    /* Meters that hang tend to do so together. */
    if (chore->is_slow || is_any_held_up(crew, now_us) ||
        (crew->watch_us && crew->running == crew->threads))
        call_lookout(crew);
    gint64 due_us = chore->run(chore);

    chore->due_us = MIN(chore->due_us, due_us);
    chore->is_slow = g_get_monotonic_time() - now_us > SLOW_US;
    chore->running_us = 0;
    crew->running--;
    if (crew->has_lookout)
        g_cond_signal(&crew->changed);
    g_cond_broadcast(&crew->progress);
}

static void *work(void *data)
{
    struct crew *crew = data;

    g_mutex_lock(&crew->lock);
    for (;;) {
        gint64 now_us = g_get_monotonic_time();
        struct chore *chore = find_next(crew, now_us);

        if (chore && chore->due_us <= now_us) {
            run(crew, chore, now_us);
        } else if (!crew->has_lookout) {
            crew->has_lookout = true;
            g_cond_wait_until(&crew->changed, &crew->lock,
                              MIN(chore ? chore->due_us : CHORE_NEVER, now_us + G_TIME_SPAN_HOUR));
            crew->has_lookout = false;
        } else {
            /* No chore can hang before it is due. */
            gint64 from_us =
                chore && !crew->running ? MIN(chore->due_us, now_us + G_TIME_SPAN_SECOND) : now_us;

            crew->spare++;
            g_cond_wait_until(&crew->relief, &crew->lock,
                              from_us + (crew->watch_us ?: G_TIME_SPAN_HOUR));
            crew->spare--;
        }
    }
    return NULL;
}

void crew_add(struct crew *crew, struct chore *chore)
{
    g_ptr_array_insert(crew->chores, 0, chore);
    call_lookout(crew);
}

void crew_hurry(struct crew *crew, struct chore *chore)
{
    chore->due_us = 0;
    if (crew->has_lookout || !crew->running)
        call_lookout(crew);
}

void crew_check(struct crew *crew)
{
    if (!crew->has_lookout && is_any_held_up(crew, g_get_monotonic_time()))
        call_lookout(crew);
}

bool crew_await(struct crew *crew, bool (*is_done)(void *data), void *data, gint64 patience_us)
{
    gint64 deadline_us = g_get_monotonic_time() + patience_us;

    for (gint64 now_us; !is_done(data);) {
        now_us = g_get_monotonic_time();
        if (now_us >= deadline_us)
            return false;
        crew_check(crew);
        g_cond_wait_until(&crew->progress, &crew->lock, MIN(deadline_us, now_us + SLOW_US));
    }
    return true;
}
