#include "unit.h"

#include "symbols/lanes.h"

#define DEAD_LANES (LANES_THREADS_MAX / LANES_THREADS_EACH - 1)
#define PATIENCE_US (20 * G_TIME_SPAN_SECOND)

struct scene {
    GMutex outage;
    GAsyncQueue *answers;
    int recovered;
};

static char hanging, healthy;

static void run(struct opener *opener, void *errand, void *data)
{
    struct scene *scene = data;

    if (errand == &healthy) {
        g_async_queue_push(scene->answers, errand);
        return;
    }
    g_mutex_lock(&scene->outage);
    scene->recovered++;
    g_mutex_unlock(&scene->outage);
}

static void test_lanes_that_hang_fill_up_and_hold_up_no_other(void **state)
{
    static struct scene scene;
    g_autoptr(Opener) opener = opener_new_local("/sys");
    struct lanes *lanes = lanes_new(opener, run, &scene);
    int added = 0;

    scene.answers = g_async_queue_new();
    g_mutex_lock(&scene.outage);
    for (int key = 0; key < DEAD_LANES; key++) {
        for (int i = 0; i < 2 * LANES_ERRANDS_EACH; i++)
            added += lanes_add(lanes, key, &hanging);
    }
    assert_in_range(added, DEAD_LANES * LANES_ERRANDS_EACH,
                    DEAD_LANES * (LANES_ERRANDS_EACH + LANES_THREADS_EACH));
    assert_true(lanes_add(lanes, DEAD_LANES, &healthy));
    assert_non_null(g_async_queue_timeout_pop(scene.answers, PATIENCE_US));

    g_mutex_unlock(&scene.outage);
    lanes_free(lanes);
    assert_int_equal(scene.recovered, added);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_lanes_that_hang_fill_up_and_hold_up_no_other),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
