#include "agent_rig.h"

#include <linux/perf_event.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "collect/agent_clock.h"

/* Wider than the error of the clock's line, and makes a phase longer than a brief one. */
#define MARGIN_NS (2 * NS_PER_US)

static uint64_t moment_in(const char *name)
{
    PHASOR_SCOPE(name);
    return rig_spin(MARGIN_NS);
}

static const struct layout_area *first_area(void)
{
    return agent_process.header->slots[0].area;
}

static void test_moment_belongs_to_the_innermost_phase_open_or_ended(void **state)
{
    struct rig_collector *collector = rig_start();
    uint64_t outside_ns = rig_spin(MARGIN_NS);
    phasor_begin("outer");
    uint64_t outer_ns = rig_spin(MARGIN_NS);
    phasor_begin("inner");
    uint64_t inner_ns = rig_spin(MARGIN_NS);

    for (int ends = 0; ends < 3; ends++) {
        assert_string_equal(rig_place(collector, rig_tid(), outside_ns), "");
        assert_string_equal(rig_place(collector, rig_tid(), outer_ns), "outer");
        assert_string_equal(rig_place(collector, rig_tid(), inner_ns), "outer/inner");
        phasor_end();
    }
    assert_string_equal(rig_place(collector, rig_tid(), rig_spin(MARGIN_NS)), "");
    assert_string_equal(rig_place(collector, rig_tid() + 1, inner_ns), "");
}

struct moment {
    uint64_t time_ns;
    char path[16];
};

static void test_random_program_is_placed_as_the_model_says(void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(2);
    struct rig_collector *collector = rig_start();
    struct moment moments[200];
    char path[sizeof moments[0].path] = "";
    size_t depth = 0, count = 0;

    /* Enough to go round the ring. */
    while (first_area()->entry_count < 2 * LAYOUT_RING_ENTRIES) {
        int choice = g_rand_int_range(random, 0, 3);

        if (choice == 0 && depth < 7) {
            char name[] = { (char)('a' + g_rand_int_range(random, 0, 2)), '\0' };

            memcpy(path + 2 * depth++, (char[]){ '/', name[0], '\0' }, 3);
            phasor_begin(name);
        } else if (choice == 1 && depth > 0) {
            path[2 * --depth] = '\0';
            phasor_end();
        } else {
            moments[count].time_ns = rig_spin(MARGIN_NS);
            g_strlcpy(moments[count++].path, path + (depth > 0), sizeof path);
        }
        if (count == G_N_ELEMENTS(moments)) {
            while (count > 0) {
                const struct moment *moment = &moments[--count];

                assert_string_equal(rig_place(collector, rig_tid(), moment->time_ns), moment->path);
            }
        }
    }
}

#define RACE_MOMENTS 40000

struct racer {
    _Atomic uint32_t tid;
    _Atomic int noted, placed;
    uint64_t times_ns[RACE_MOMENTS];
};

static void *race(void *data)
{
    struct racer *racer = data;

    racer->tid = rig_tid();
    for (int i = 0; i < RACE_MOMENTS; i += 2) {
        /* Never so far ahead that the ring forgets. */
        while (i - racer->placed > LAYOUT_RING_ENTRIES / 8)
            g_usleep(100);
        phasor_begin("outer");
        racer->times_ns[i] = rig_spin(MARGIN_NS);
        racer->noted++;
        phasor_begin("inner");
        racer->times_ns[i + 1] = rig_spin(MARGIN_NS);
        racer->noted++;
        phasor_end();
        phasor_end();
    }
    return NULL;
}

static void test_moments_are_placed_while_the_writer_runs(void **state)
{
    g_autofree struct racer *racer = g_new0(struct racer, 1);
    struct rig_collector *collector = rig_start();
    pthread_t thread;
    int wrong = 0;

    pthread_create(&thread, NULL, race, racer);
    for (int i = 0; i < RACE_MOMENTS; racer->placed = ++i) {
        while (i == racer->noted)
            continue;
        wrong += strcmp(rig_place(collector, racer->tid, racer->times_ns[i]),
                        i % 2 ? "outer/inner" : "outer") != 0;
    }
    pthread_join(thread, NULL);
    assert_int_equal(wrong, 0);
}

static void test_brief_phases_leave_no_transition(void **state)
{
    rig_start();
    agent_process.header->brief_ticks = UINT64_C(1) << 50;
    uint64_t count = first_area()->entry_count;

    for (int i = 0; i < 1000; i++)
        moment_in("poll");
    assert_int_equal(first_area()->entry_count, count);
}

static void test_ring_has_a_parent_before_its_child_with_their_objects(void **state)
{
    rig_start();
    const struct layout_ring *ring = &first_area()->ring;
    uint64_t first = first_area()->entry_count;
    phasor_begin_on("outer", 77);
    moment_in("inner");
    phasor_end();

    const uint32_t outer = 2, inner = 3;
    assert_int_equal(first_area()->entry_count, first + 4);
    assert_int_equal(ring->entries[first], outer | LAYOUT_ENTRY_BEGIN | LAYOUT_ENTRY_OBJECT);
    assert_int_equal(ring->objects[first], 77);
    assert_int_equal(ring->entries[first + 1], inner | LAYOUT_ENTRY_BEGIN);
    assert_int_equal(ring->entries[first + 2], outer);
    assert_int_equal(ring->entries[first + 3], LAYOUT_ROOT);
}

static void test_overwritten_moment_is_not_on_record_and_reach_says_so(void **state)
{
    struct rig_collector *collector = rig_start();
    uint64_t old_ns = moment_in("old"), recent_ns = 0, pace_ns = 0;

    assert_int_equal(agent_reader_take_reach_ns(collector->reader), UINT64_MAX);
    for (int i = 0; i < LAYOUT_RING_ENTRIES / 2; i++) {
        if (i == LAYOUT_RING_ENTRIES / 4)
            pace_ns = ticks_nanoseconds();
        recent_ns = moment_in("recent");
    }
    assert_string_equal(rig_place(collector, rig_tid(), old_ns), "?");
    assert_string_equal(rig_place(collector, rig_tid(), recent_ns), "recent");

    uint64_t reach_ns = agent_reader_take_reach_ns(collector->reader);
    assert_between(reach_ns, MARGIN_NS * LAYOUT_RING_SAFE_ENTRIES,
                   8 * (ticks_nanoseconds() - pace_ns));
    assert_int_equal(agent_reader_take_reach_ns(collector->reader), UINT64_MAX);
}

static void test_late_collector_starts_the_ring_and_misses_no_call(void **state)
{
    phasor_begin("outer");
    int fd = rig_receive();
    agent_process.header->announced = false;
    uint64_t early_ns = moment_in("early");
    assert_int_equal(first_area()->entry_count, 0);

    struct rig_collector *collector = rig_collector_for(fd);
    uint64_t outer_ns = rig_spin(MARGIN_NS), late_ns = moment_in("late");
    phasor_end();
    assert_string_equal(rig_place(collector, rig_tid(), early_ns), "?");
    assert_string_equal(rig_place(collector, rig_tid(), outer_ns), "outer");
    assert_string_equal(rig_place(collector, rig_tid(), late_ns), "outer/late");
    rig_read(collector);
    assert_int_equal(rig_calls(collector, "outer/early"), 1);
}

static void test_without_a_collector_nothing_is_logged(void **state)
{
    g_setenv("PHASOR_RUN_DIR", "/nonexistent", true);
    moment_in("alone");
    assert_int_equal(first_area()->entry_count, 0);
    assert_int_equal(first_area()->nodes[1].calls, 1);
}

static uint64_t noted_ns;

static void note_moment(const char *name)
{
    noted_ns = moment_in(name);
}

static void test_exited_threads_are_placed_after_others_took_their_areas(void **state)
{
    struct rig_collector *collector = rig_start();
    struct moment moments[200];
    uint32_t tids[G_N_ELEMENTS(moments)];

    for (size_t i = 0; i < G_N_ELEMENTS(moments); i++) {
        g_snprintf(moments[i].path, sizeof moments[i].path, "%zu", i);
        tids[i] = rig_run_thread(note_moment, moments[i].path);
        moments[i].time_ns = noted_ns;
    }
    assert_true(agent_process.header->area_count < G_N_ELEMENTS(moments) / 2);
    for (size_t i = 0; i < G_N_ELEMENTS(moments); i++) {
        for (size_t j = 0; j < G_N_ELEMENTS(moments); j++)
            assert_string_equal(rig_place(collector, tids[i], moments[j].time_ns),
                                i == j ? moments[j].path : "");
    }
}

/* Stands in for threads that come and go, with ids that no real one here has. */
static void add_owners(struct layout_area *area, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        struct layout_owner *owner = &area->owners[area->owner_count % LAYOUT_OWNERS];

        owner->tid = (rig_tid() + 100000 + area->owner_count) % (1 << 22);
        owner->since_ticks = ticks_now(agent_process.header->ticks_source);
        area->owner_count++;
        agent_process.header->owner_count++;
    }
}

static void test_forgotten_thread_is_not_on_record_and_a_live_one_stays(void **state)
{
    struct rig_collector *early = rig_start(), *late = rig_collector_for(early->fd);
    uint32_t tid = rig_run_thread(note_moment, "gone");
    struct layout_area *area = agent_process.header->slots[1].area;

    assert_string_equal(rig_place(early, tid, noted_ns), "gone");
    add_owners(area, 2 * LAYOUT_OWNERS);
    assert_string_equal(rig_place(early, tid, noted_ns), "?");
    assert_string_equal(rig_place(late, tid, noted_ns), "?");
    assert_string_equal(rig_place(early, tid, rig_spin(MARGIN_NS)), "");

    for (int pass = 0; pass < 200; pass++) {
        add_owners(area, 1000);
        assert_string_equal(rig_place(early, rig_tid(), moment_in("live")), "live");
    }
}

#define FAULTS 2000
#define FAULT_RING_BYTES (256 << 10)

/* A fault is the shortest thing that a sample can be about. */
static void test_page_fault_samples_land_in_the_phase_that_faults(void **state)
{
    struct perf_event_attr attr = {
        .size = sizeof attr,
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_PAGE_FAULTS,
        .sample_period = 1,
        .sample_type = PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR,
        .exclude_kernel = 1,
        .use_clockid = 1,
        .clockid = CLOCK_MONOTONIC_RAW,
    };
    struct sample {
        struct perf_event_header header;
        uint64_t time_ns, address;
    };
    size_t page_bytes = getpagesize(), size_bytes = FAULTS * page_bytes;
    struct rig_collector *collector = rig_start();
    int fd = (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);

    if (fd < 0) {
        print_message("perf_event_open: %s\n", g_strerror(errno));
        skip();
    }
    const struct perf_event_mmap_page *ring =
        mmap(NULL, page_bytes + FAULT_RING_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    char *pages =
        mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(ring != MAP_FAILED && pages != MAP_FAILED);
    madvise(pages, size_bytes, MADV_NOHUGEPAGE);
    for (size_t offset = 0; offset < size_bytes; offset += page_bytes) {
        phasor_begin("touch");
        pages[offset] = 1;
        phasor_end();
        moment_in("rest");
    }

    const struct sample *samples = (const struct sample *)((const char *)ring + page_bytes);
    int right = 0;
    for (size_t i = 0, count = ring->data_head / sizeof *samples; i < count; i++) {
        if (samples[i].address - (uintptr_t)pages < size_bytes)
            right += strcmp(rig_place(collector, rig_tid(), samples[i].time_ns), "touch") == 0;
    }
    assert_in_range(right, FAULTS * 98 / 100, FAULTS);
    munmap(pages, size_bytes);
    munmap((void *)ring, page_bytes + FAULT_RING_BYTES);
    close(fd);
}

static void test_clock_follows_a_jittery_counter_across_a_jump(void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(3);
    struct agent_clock clock = { 0 };
    uint64_t offset_ticks = 5000;

    for (uint64_t pass = 1; pass < 400; pass++) {
        uint64_t time_ns = 1000 * NS_PER_S + pass * 25 * NS_PER_MS;
        uint64_t sample_ns = time_ns - 20 * NS_PER_MS;

        if (pass == 200)
            offset_ticks += 3 * NS_PER_S;
        agent_clock_observe(&clock, (struct agent_clock_point){
                                        .ticks = 3 * time_ns + offset_ticks,
                                        .time_ns = time_ns + g_rand_int_range(random, -20, 20) });
        if (pass == 1)
            continue;
        assert_near(agent_clock_ticks_at(&clock, TICKS_COUNTER, sample_ns),
                    3 * sample_ns + offset_ticks, 3 * 60);
        assert_near(agent_clock_span_ns(&clock, TICKS_COUNTER, 3 * NS_PER_S), NS_PER_S, 2000);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(test_moment_belongs_to_the_innermost_phase_open_or_ended),
        rig_test(test_random_program_is_placed_as_the_model_says),
        rig_test(test_moments_are_placed_while_the_writer_runs),
        rig_test(test_brief_phases_leave_no_transition),
        rig_test(test_ring_has_a_parent_before_its_child_with_their_objects),
        rig_test(test_overwritten_moment_is_not_on_record_and_reach_says_so),
        rig_test(test_late_collector_starts_the_ring_and_misses_no_call),
        rig_test(test_without_a_collector_nothing_is_logged),
        rig_test(test_exited_threads_are_placed_after_others_took_their_areas),
        rig_test(test_forgotten_thread_is_not_on_record_and_a_live_one_stays),
        rig_test(test_page_fault_samples_land_in_the_phase_that_faults),
        cmocka_unit_test(test_clock_follows_a_jittery_counter_across_a_jump),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
