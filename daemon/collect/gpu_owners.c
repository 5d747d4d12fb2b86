#include "collect/gpu_owners.h"

#include "model/each.h"

static void update_source(struct source_row now, GArray *sources, struct window *window)
{
    EACH (struct source_row, known, sources) {
        if (!g_str_equal(known->name, now.name))
            continue;
        if (known->detail != now.detail)
            g_array_append_val(window->sources, now);
        *known = now;
        return;
    }
    g_array_append_val(sources, now);
    g_array_append_val(window->sources, now);
}

void gpu_owners_close_window(struct gpus *gpus, struct tasks *tasks, GArray *sources)
{
    struct batch *batch = tasks->batch;
    int64_t lost = 0, strangers = 0;

    update_source(gpus_take(gpus, batch->gpu_reports, &lost), sources, batch->window);
    EACH (struct gpu_report, report, batch->gpu_reports) {
        EACH (struct gpu_client, client, report->clients) {
            /* A task outlasts its process by a window. */
            struct task *task = client->pid ? tasks_find(tasks, client->pid) : NULL;

            strangers += !client->pid;
            if (task)
                client->process = roster_list(tasks->roster, task->process);
        }
    }
    window_add_loss(batch->window, 0, LOSS_GPU_READINGS, lost);
    window_add_loss(batch->window, 0, LOSS_GPU_STRANGERS, strangers);
}
