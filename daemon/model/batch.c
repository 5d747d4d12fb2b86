#include "model/batch.h"

static void clear_sample(void *sample)
{
    mapping_unref(((struct sample *)sample)->mapping);
    stack_unref(((struct sample *)sample)->callers);
}

void batch_init(struct batch *batch)
{
    *batch = (struct batch){
        .window = window_new(),
        .samples = g_array_new(FALSE, FALSE, sizeof(struct sample)),
        .remainders = g_array_new(FALSE, FALSE, sizeof(struct remainder)),
        .meter_steps = g_array_new(FALSE, FALSE, sizeof(struct meter_step)),
        .gpu_reports = g_array_new(FALSE, FALSE, sizeof(struct gpu_report)),
        .subjects = g_ptr_array_new(),
    };
    g_array_set_clear_func(batch->samples, clear_sample);
    g_array_set_clear_func(batch->gpu_reports, gpu_report_clear);
}

void batch_reset(struct batch *batch)
{
    g_clear_pointer(&batch->window, window_free);
    batch->window = window_new();
    g_array_set_size(batch->samples, 0);
    g_array_set_size(batch->remainders, 0);
    g_array_set_size(batch->meter_steps, 0);
    g_array_set_size(batch->gpu_reports, 0);
    g_ptr_array_set_size(batch->subjects, 0);
}

void batch_clear(struct batch *batch)
{
    g_clear_pointer(&batch->window, window_free);
    g_array_unref(batch->samples);
    g_array_unref(batch->remainders);
    g_array_unref(batch->meter_steps);
    g_array_unref(batch->gpu_reports);
    g_ptr_array_unref(batch->subjects);
}
