#include "query/scan.h"

#include "model/units.h"
#include "query/times.h"

void scan_start(struct scan *scan, struct reading *reading, const struct facts *facts,
                const struct plan *plan)
{
    *scan = (struct scan){
        .reading = reading,
        .statement = statement_facts(reading, facts),
        .finest_s = facts->finest_s,
    };
    scan_restart(scan, plan);
}

void scan_restart(struct scan *scan, const struct plan *plan)
{
    scan->plan = plan;
    scan->next_segment = 0;
    scan->time_s = -1;
}

static bool enter_segment(struct scan *scan)
{
    const struct segment *segment;

    if (scan->next_segment == scan->plan->segments->len)
        return false;
    segment = &g_array_index(scan->plan->segments, struct segment, scan->next_segment++);
    scan->segment = segment;
    scan->step_s = segment->is_open ? scan->finest_s : segment->step_s;
    reading_bind(scan->statement, ":step", scan->step_s);
    reading_bind(scan->statement, ":from", segment->from_s);
    reading_bind(scan->statement, ":to", segment->to_s);
    return true;
}

bool scan_next(struct scan *scan)
{
    while (scan->segment || enter_segment(scan)) {
        if (reading_step(scan->reading, scan->statement)) {
            int64_t time_s = sqlite3_column_int64(scan->statement, 0);

            if (time_s != scan->time_s)
                scan->window_s = round_down(time_s, scan->segment->step_s);
            scan->time_s = time_s;
            return true;
        }
        scan->segment = NULL;
    }
    return false;
}

void scan_clear(struct scan *scan)
{
    sqlite3_finalize(scan->statement);
}

int64_t scan_span_ns(const struct scan *scan, int column)
{
    int64_t span_ns = scan_integer(scan, column);

    return CLAMP(span_ns, 0, (scan->step_s + 60) * NS_PER_S);
}

int64_t scan_overlap_ns(const struct scan *scan, int64_t from_ns, int64_t to_ns)
{
    int64_t start_ns = MAX(from_ns, scan->time_s * NS_PER_S);
    int64_t end_ns = MIN(to_ns, (scan->time_s + scan->step_s) * NS_PER_S);

    return MAX(end_ns - start_ns, 0);
}
