/* Rows that follow one another in one group and one tree form a batch, which is summed by frame
 * number. Only then are its frames looked up among the groups. */
#include "query/stack_sums.h"

#include <string.h>

#include "model/each.h"
#include "query/coverage.h"
#include "query/forest.h"
#include "query/place_groups.h"
#include "query/times.h"

/* Far more than the collector keeps, with what is inlined. */
#define MAX_DEPTH UINT16_MAX
/* Work on this many frames takes about a millisecond. */
#define FRAMES_PER_LOOK_AT_CLOCK 20000

const struct facts stack_time_facts = { "stack_usage", STACK_COLUMNS, "event = 0", 10, true };
/* These two together have the same sums in far fewer rows, without pid, rank, thread and CPU. */
static const struct facts program_facts = { "program_stacks", STACK_COLUMNS, "event = 0", 10,
                                            true };
static const struct facts sub_minute_facts = { "stack_usage", STACK_COLUMNS,
                                               ":step < 60 AND event = 0", 10, true };

/* What is known of the stack that ends in a frame. */
struct mark {
    struct place *place; /* NULL until it has been worked out */
    const struct call *call;
    uint32_t sum; /* its index in the batch, or 0 */
    uint16_t depth;
    bool is_complete : 1;
    bool is_selected : 1;  /* some frame of it passes the filters on frames */
    bool is_recursive : 1; /* a caller is in the same row, and so holds its time already */
};

struct frame_sum {
    uint32_t frame;
    struct stack_sums sums;
};

struct summing {
    struct reading *reading;
    struct place_groups *finder;
    bool has_stack, has_completeness, is_inclusive;
    bool allows[STACK_COMPLETE + 1];
    int64_t samples[STACK_COMPLETE + 1];
    GArray *unvisited; /* frame numbers, callees first */
    size_t work;

    /* The batch. */
    struct group_key key;
    uint64_t covered;
    int64_t hour_s, node;
    struct tree *tree;
    GArray *sums; /* struct frame_sum, callers first, after one that the roots share */
};

static struct mark *mark_of(const struct summing *summing, uint32_t frame)
{
    return (struct mark *)summing->tree->marks + frame;
}

static uint32_t caller_of(const struct summing *summing, uint32_t frame)
{
    return tree_frame(summing->tree, frame)->caller;
}

static struct frame_sum *sum_at(const struct summing *summing, uint32_t index)
{
    return &g_array_index(summing->sums, struct frame_sum, index);
}

static enum completeness completeness_of(const struct mark *mark)
{
    return mark->is_complete ? STACK_COMPLETE : STACK_INCOMPLETE;
}

/* SQLite looks at the clock only while it runs. */
static void count_work(struct summing *summing, size_t frames)
{
    summing->work += frames;
    if (summing->work > FRAMES_PER_LOOK_AT_CLOCK) {
        summing->work = 0;
        reading_check_time(summing->reading);
    }
}

static bool recurs(struct summing *summing, uint32_t frame, const struct place *place)
{
    count_work(summing, mark_of(summing, frame)->depth);
    while ((frame = caller_of(summing, frame)) >= TREE_FIRST_FRAME) {
        if (mark_of(summing, frame)->place->label_number == place->label_number)
            return true;
    }
    return false;
}

/* Its caller's mark is known already. */
static void work_out_mark(struct summing *summing, uint32_t number)
{
    const struct tree_frame *frame = tree_frame(summing->tree, number);
    struct mark *mark = mark_of(summing, number), *caller = mark_of(summing, frame->caller);

    if (frame->caller < TREE_FIRST_FRAME) {
        caller->is_complete = frame->caller == TREE_COMPLETE;
        caller->call = call_root(caller->is_complete);
    }
    if (caller->depth == MAX_DEPTH)
        reading_fail(summing->reading, ERROR_FAILED,
                     "the store's stacks are damaged: one has more than %d frames", MAX_DEPTH);
    mark->place = places_find(summing->reading, frame->location);
    mark->depth = caller->depth + 1;
    mark->is_complete = caller->is_complete;
    mark->is_selected = caller->is_selected || mark->place->is_selected;
    mark->is_recursive = summing->is_inclusive && recurs(summing, number, mark->place);
    if (summing->has_stack)
        mark->call = call_extend(summing->reading, caller->call, mark->place);
}

/* False if the reading has failed. */
static bool work_out_marks(struct summing *summing, uint32_t frame)
{
    GArray *unvisited = g_array_set_size(summing->unvisited, 0);

    for (; frame >= TREE_FIRST_FRAME && !mark_of(summing, frame)->place;
         frame = caller_of(summing, frame))
        g_array_append_val(unvisited, frame);
    for (size_t i = unvisited->len; i-- && !summing->reading->error;)
        work_out_mark(summing, g_array_index(unvisited, uint32_t, i));
    return !summing->reading->error;
}

/* For inclusive time its callers join too, and come before it. */
static void join_batch(struct summing *summing, uint32_t frame)
{
    uint32_t end = summing->sums->len + 1;

    for (uint32_t above = caller_of(summing, frame);
         summing->is_inclusive && above >= TREE_FIRST_FRAME && !mark_of(summing, above)->sum;
         above = caller_of(summing, above))
        end++;
    uint32_t first = summing->sums->len;

    g_array_set_size(summing->sums, end);
    for (; end-- > first; frame = caller_of(summing, frame)) {
        *sum_at(summing, end) = (struct frame_sum){ frame };
        mark_of(summing, frame)->sum = end;
    }
}

static struct group *find_group(struct summing *summing, const struct place *place,
                                const struct call *call, enum completeness completeness)
{
    /* `complete` comes with `stack`. */
    if (!summing->has_completeness)
        return place_groups_find(summing->finder, place);
    struct group_key key = place_groups_key(summing->finder, place);

    key.part[PART_STACK] = (intptr_t)call;
    key.part[PART_COMPLETENESS] = completeness;
    return groups_find(summing->finder->groups, &key);
}

static void add_to_group(struct summing *summing, struct group *group,
                         const struct stack_sums *part)
{
    struct stack_sums *sums = (struct stack_sums *)group->sums;

    group->covered |= summing->covered;
    sampled_add_cpu_time(&sums->self, &part->self);
    sampled_add_cpu_time(&sums->inclusive, &part->inclusive);
}

static void end_batch(struct summing *summing)
{
    if (!summing->tree)
        return;
    count_work(summing, summing->sums->len);
    for (uint32_t i = summing->sums->len; --i && !summing->reading->error;) {
        struct frame_sum *sum = sum_at(summing, i);
        struct mark *mark = mark_of(summing, sum->frame);

        if (summing->is_inclusive) {
            uint32_t caller = mark_of(summing, caller_of(summing, sum->frame))->sum;

            sampled_add_cpu_time(&sum->sums.inclusive, &sum->sums.self);
            sampled_add_cpu_time(&sum_at(summing, caller)->sums.inclusive, &sum->sums.inclusive);
            if (mark->is_recursive)
                sum->sums.inclusive = (struct cpu_time){ 0 };
        }
        add_to_group(summing, find_group(summing, mark->place, mark->call, completeness_of(mark)),
                     &sum->sums);
        mark->sum = 0;
    }
    g_array_set_size(summing->sums, 1);
}

static void enter_batch(struct summing *summing, const struct scan *scan,
                        const struct series *series)
{
    struct reading *reading = summing->reading;
    struct group_key key = groups_key(reading, series, scan->window_s);
    int64_t hour_s = round_down(scan->time_s, TREE_SPAN_S), node = series->node->id;
    uint64_t covered =
        COVERED_CPU_TIME | coverage_of_window(reading->coverage, node, scan->window_s);

    key.labels[CATALOG_CPU] = sampled_label_cpu(scan);
    if (memcmp(&key, &summing->key, sizeof key) == 0 && hour_s == summing->hour_s &&
        node == summing->node && covered == summing->covered)
        return;
    end_batch(summing);
    summing->key = key;
    place_groups_enter(summing->finder, &key);
    summing->hour_s = hour_s;
    summing->node = node;
    summing->covered = covered;
}

static void add_shares(struct summing *summing, const GArray *shares, struct cpu_time rest)
{
    count_work(summing, shares->len);
    EACH (struct stack_share, share, shares) {
        struct cpu_time part = forest_take_share(&rest, share);
        const struct mark *mark = mark_of(summing, share->frame);

        if (!mark->place && !work_out_marks(summing, share->frame))
            return;
        if (!summing->allows[completeness_of(mark)])
            continue;
        add_saturating(&summing->samples[completeness_of(mark)], share->samples);
        if (!mark->is_selected)
            continue;
        if (!mark->sum)
            join_batch(summing, share->frame);
        sampled_add_cpu_time(&sum_at(summing, mark->sum)->sums.self, &part);
    }
}

static void add_unsampled(struct summing *summing, struct cpu_time time)
{
    const struct place *place = places_unsampled(summing->reading);

    if (place->is_selected && summing->allows[STACK_UNSAMPLED])
        add_to_group(summing, find_group(summing, place, NULL, STACK_UNSAMPLED),
                     &(struct stack_sums){ time, time });
}

static void sum_rows(struct summing *summing, struct forest *forest, const struct facts *facts)
{
    struct reading *reading = summing->reading;
    g_auto(Scan) scan = { 0 };

    for (sampled_start_scan(&scan, reading, facts); scan_next(&scan);) {
        const struct series *series = catalog_series(reading, scan_integer(&scan, USAGE_SERIES));

        if (!series || !sampled_label_cpu(&scan))
            continue;
        enter_batch(summing, &scan, series);
        summing->tree = forest_read_row(forest, &scan, series->node->id);
        if (summing->tree && forest->shares->len)
            add_shares(summing, forest->shares, sampled_read_cpu_time(&scan));
        else if (summing->tree)
            add_unsampled(summing, sampled_read_cpu_time(&scan));
    }
    end_batch(summing);
}

double stack_sums_read(struct reading *reading, struct groups *groups)
{
    const struct request *request = reading->request;
    g_autoptr(GArray) unvisited = g_array_new(false, false, sizeof(uint32_t));
    g_autoptr(GArray) sums = g_array_new(false, false, sizeof(struct frame_sum));
    g_auto(PlaceGroups) finder = { 0 };
    g_auto(Forest) forest = { 0 };
    struct summing summing = {
        .reading = reading,
        .finder = &finder,
        .has_stack = request_groups_by(request, DIMENSION_STACK),
        .has_completeness = request_groups_by(request, DIMENSION_COMPLETE),
        .is_inclusive = request_is_inclusive(request),
        .allows = { request_allows(request, DIMENSION_COMPLETE, NULL),
                    request_allows(request, DIMENSION_COMPLETE, "false"),
                    request_allows(request, DIMENSION_COMPLETE, "true") },
        .unvisited = unvisited,
        .sums = g_array_append_vals(sums, &(struct frame_sum){ 0 }, 1),
    };

    place_groups_init(&finder, groups);
    forest_init(&forest, reading, sizeof(struct mark));
    if (sampled_needs_threads(request)) {
        sum_rows(&summing, &forest, &stack_time_facts);
    } else {
        sum_rows(&summing, &forest, &program_facts);
        sum_rows(&summing, &forest, &sub_minute_facts);
    }
    double incomplete = summing.samples[STACK_INCOMPLETE];

    return incomplete / MAX(incomplete + summing.samples[STACK_COMPLETE], 1);
}
