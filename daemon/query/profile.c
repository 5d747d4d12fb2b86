#include "query/profile.h"

#include <inttypes.h>

#include "query/times.h"

void profile_read_row(const struct profile *profile, size_t index, struct profile_row *row)
{
    struct reading *reading = profile->reading;
    const struct request *request = reading->request;
    const struct value *values = profile->values + index * profile->width;

    row->samples = values[request->by_count].integer;
    row->cpu_ns = values[request->by_count + 1].integer;
    row->label_count = 0;
    for (size_t i = 0; i < request->by_count; i++) {
        enum dimension_id id = request->by[i];

        if (id == DIMENSION_STACK)
            row->stack = values[i].is_set
                             ? values[i].stack
                             : call_extend(reading, call_root(true), places_unsampled(reading));
        else if (values[i].is_set && id != DIMENSION_COMPLETE &&
                 (id != DIMENSION_INFERRED || values[i].integer))
            row->labels[row->label_count++] =
                (struct profile_label){ &dimensions[id].column, values[i] };
    }
}

char *profile_label_text(const struct profile_label *label)
{
    switch (label->column->type) {
    case TYPE_TEXT:
        return g_strdup(label->value.text);
    case TYPE_BOOLEAN:
        return g_strdup(label->value.integer ? "true" : "false");
    case TYPE_TIME_NS:
        return times_format(label->value.integer);
    default:
        return g_strdup_printf("%" PRId64, label->value.integer);
    }
}
