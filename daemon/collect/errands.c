#include "collect/errands.h"

struct errands {
    GThreadPool *pool;
    struct opener *model;
    GAsyncQueue *spare_openers;
    errand_function *run;
    void *data;
};

static void run_errand(void *errand, void *data)
{
    struct errands *errands = data;
    struct opener *opener = g_async_queue_try_pop(errands->spare_openers);

    if (!opener)
        opener = opener_clone(errands->model);
    errands->run(opener, errand, errands->data);
    g_async_queue_push(errands->spare_openers, opener);
}

struct errands *errands_new(const struct opener *opener, int most_threads, errand_function *run,
                            void *data)
{
    struct errands *errands = g_new(struct errands, 1);

    /* A thread that starts or ends would ring the doorbell. */
    g_thread_pool_set_max_idle_time(0);
    g_thread_pool_set_max_unused_threads(-1);
    *errands = (struct errands){
        .pool = g_thread_pool_new(run_errand, errands, most_threads, FALSE, NULL),
        .model = opener_clone(opener),
        .spare_openers = g_async_queue_new_full((GDestroyNotify)opener_free),
        .run = run,
        .data = data,
    };
    return errands;
}

void errands_free(struct errands *errands)
{
    g_thread_pool_free(errands->pool, FALSE, TRUE);
    g_async_queue_unref(errands->spare_openers);
    opener_free(errands->model);
    g_free(errands);
}

void errands_add(struct errands *errands, void *errand)
{
    g_thread_pool_push(errands->pool, errand, NULL);
}
