/* Perf rings, written as the kernel writes them. */
#include "unit.h"

#include <sys/sysmacros.h>

#include "collect/ring.h"
#include "model/registers.h"

#define RING_BYTES 512
#define RINGS 7
#define BODY(...) (uint64_t[]){ __VA_ARGS__ }, sizeof((uint64_t[]){ __VA_ARGS__ })
#define PAIR(low, high) ((low) | (uint64_t)(high) << 32)

struct memory {
    struct perf_event_mmap_page page;
    char data[RING_BYTES];
};

static struct ring ring_in(struct memory *memory)
{
    memory->page = (struct perf_event_mmap_page){ .data_offset = offsetof(struct memory, data),
                                                  .data_size = RING_BYTES };
    return (struct ring){ &memory->page, memory };
}

static void put_bytes(struct memory *memory, const void *bytes, size_t size_bytes)
{
    for (size_t i = 0; i < size_bytes; i++)
        memcpy(&memory->data[memory->page.data_head++ % RING_BYTES], (const char *)bytes + i, 1);
}

/* Returns false if the ring is full. A sample's body holds its time already. */
static bool put(struct memory *memory, uint32_t type, uint16_t misc, uint64_t time_ns,
                const void *body, size_t body_bytes)
{
    uint64_t trailer[] = { PAIR(1, 1), time_ns, 77 };
    size_t trailer_bytes = type == PERF_RECORD_SAMPLE ? 0 : sizeof trailer;
    struct perf_event_header header = { type, misc, sizeof header + body_bytes + trailer_bytes };

    if (memory->page.data_head - memory->page.data_tail + header.size > RING_BYTES)
        return false;
    put_bytes(memory, &header, sizeof header);
    put_bytes(memory, body, body_bytes);
    put_bytes(memory, trailer, trailer_bytes);
    return true;
}

/* Every field follows from the time, so that a torn record shows. */
static bool put_numbered(struct memory *memory, uint64_t time_ns)
{
    uint64_t ids = PAIR(time_ns + 1, time_ns + 2);

    if (time_ns % 3 == 0)
        return put(memory, PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER, 0,
                   BODY(77, ~time_ns, ids, time_ns, time_ns + 3));
    if (time_ns % 3 == 1)
        return put(memory, PERF_RECORD_FORK, 0, time_ns,
                   BODY(PAIR(time_ns + 1, time_ns + 3), PAIR(time_ns + 2, 0), time_ns));
    struct {
        uint64_t ids;
        char name[16];
    } body = { ids };

    g_snprintf(body.name, sizeof body.name, "name %u", (unsigned)time_ns);
    return put(memory, PERF_RECORD_COMM, PERF_RECORD_MISC_COMM_EXEC, time_ns, &body, sizeof body);
}

static void check_numbered(void *owner, const struct record *record, void *next_ns)
{
    static const enum record_kind kinds[] = { RECORD_SAMPLE, RECORD_FORK, RECORD_EXEC };
    uint64_t time_ns = (*(uint64_t *)next_ns)++;
    g_autofree char *name = g_strdup_printf("name %u", (unsigned)time_ns);

    assert_int_equal(record->time_ns, time_ns);
    assert_int_equal(record->kind, kinds[time_ns % 3]);
    assert_int_equal(record->event_id, 77);
    assert_int_equal(record->pid, time_ns + 1);
    assert_int_equal(record->tid, time_ns + 2);
    if (record->kind == RECORD_SAMPLE) {
        assert_int_equal(record->sample.address, ~time_ns);
        assert_int_equal(record->sample.period, time_ns + 3);
    } else if (record->kind == RECORD_FORK) {
        assert_int_equal(record->parent_pid, time_ns + 3);
    } else {
        assert_string_equal(record->name, name);
    }
}

static void test_records_come_whole_in_time_order_and_only_when_due(void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    struct memory memories[RINGS];
    struct ring rings[RINGS], *all[RINGS];
    uint64_t written_ns = 0, next_ns = 0;

    for (int i = 0; i < RINGS; i++) {
        rings[i] = ring_in(&memories[i]);
        all[i] = &rings[i];
    }
    for (int pass = 0; pass < 2000; pass++) {
        while (put_numbered(&memories[g_rand_int(random) % RINGS], written_ns))
            written_ns++;
        uint64_t until_ns = g_rand_int_range(random, next_ns, written_ns + 1);

        ring_merge(all, RINGS, until_ns, check_numbered, &next_ns);
        assert_int_equal(next_ns, until_ns);
    }
    assert_true(next_ns > 10000);
}

static void describe(void *owner, const struct record *record, void *text)
{
    const struct mapping_facts *mapping = &record->mapping;

    if (record->kind == RECORD_MAPPING)
        g_string_append_printf(text, "“%s” %d-%d+%d %u:%u %d;", mapping->path, (int)mapping->start,
                               (int)mapping->end, (int)mapping->offset_bytes,
                               major(mapping->device), minor(mapping->device), (int)mapping->inode);
    else if (record->kind == RECORD_SAMPLE)
        g_string_append_printf(text, "%s %d every %d;", record->sample.is_kernel ? "kernel" : "at",
                               (int)record->sample.address, (int)record->sample.period);
    else
        g_string_append_printf(text, "lost %d;", (int)record->lost);
}

static void assert_holds(struct ring *ring, const char *expected)
{
    g_autoptr(GString) text = g_string_new(NULL);

    ring_merge(&ring, 1, UINT64_MAX, describe, text);
    assert_string_equal(text->str, expected);
    assert_int_equal(ring->page->data_tail, ring->page->data_head);
}

static void test_mapping_has_its_path_without_the_kernels_marks(void **state)
{
    struct memory memory;
    struct ring ring = ring_in(&memory);
    struct {
        uint64_t words[8];
        char path[16];
    } body = { { PAIR(5, 5), 100, 50, 7, PAIR(8, 1), 42 }, "/a (deleted)" };

    put(&memory, PERF_RECORD_MMAP2, 0, 1, &body, sizeof body);
    g_strlcpy(body.path, "//anon", sizeof body.path);
    put(&memory, PERF_RECORD_MMAP2, 0, 2, &body, sizeof body);
    assert_holds(&ring, "“/a” 100-150+7 8:1 42;“” 100-150+7 8:1 42;");
}

static void test_guests_sample_has_no_address_and_a_short_one_no_period(void **state)
{
    struct memory memory;
    struct ring ring = ring_in(&memory);

    put(&memory, PERF_RECORD_SAMPLE, PERF_RECORD_MISC_KERNEL, 0, BODY(77, 12, 1, 1));
    put(&memory, PERF_RECORD_SAMPLE, PERF_RECORD_MISC_GUEST_USER, 0, BODY(77, 12, 1, 2, 9));
    assert_holds(&ring, "kernel 12 every 0;at 0 every 9;");
}

static void check_capture(void *owner, const struct record *record, void *seen)
{
    const struct capture *capture = record->sample.capture;

    assert_int_equal(capture->kernel_returns.count, 2);
    assert_int_equal(capture->kernel_returns.at[1], 13);
    assert_int_equal(capture->has_user_part, record->time_ns % 2);
    assert_int_equal(capture->linked_returns.count, capture->has_user_part);
    assert_int_equal(capture->stack.count, capture->has_user_part ? 2 : 0);
    if (capture->has_user_part) {
        assert_int_equal(capture->linked_returns.at[0], 22);
        assert_int_equal(capture->registers.at[0], 31);
        assert_int_equal(capture->stack.at[1], 42);
    }
    ++*(int *)seen;
}

static void test_capture_has_its_parts_wherever_the_ring_ends(void **state)
{
    struct memory memory;
    struct ring ring = ring_in(&memory), *rings = &ring;
    struct {
        uint64_t start[13], registers[REGISTERS], stack[5];
    } user = { { 77, 11, 1, 1, 7, PERF_CONTEXT_KERNEL, 11, 12, 13, PERF_CONTEXT_USER, 21, 22,
                 PERF_SAMPLE_REGS_ABI_64 },
               { 31 },
               { 24, 41, 42, 43, 16 } };
    int seen = 0;

    for (int i = 0; i < RING_BYTES; i++) {
        put(&memory, PERF_RECORD_SAMPLE, PERF_RECORD_MISC_KERNEL, 0, &user, sizeof user);
        ring_merge(&rings, 1, UINT64_MAX, check_capture, &seen);
        put(&memory, PERF_RECORD_SAMPLE, PERF_RECORD_MISC_KERNEL, 0,
            BODY(77, 11, 1, 2, 4, PERF_CONTEXT_KERNEL, 11, 12, 13, PERF_SAMPLE_REGS_ABI_NONE, 0));
        ring_merge(&rings, 1, UINT64_MAX, check_capture, &seen);
    }
    assert_int_equal(seen, 2 * RING_BYTES);
}

static void test_losses_are_counted_and_unknown_records_skipped(void **state)
{
    struct memory memory;
    struct ring ring = ring_in(&memory);

    put(&memory, PERF_RECORD_LOST, 0, 1, BODY(77, 5));
    put(&memory, 999, 0, 2, BODY(1, 2, 3));
    put(&memory, PERF_RECORD_LOST_SAMPLES, 0, 3, BODY(6));
    assert_holds(&ring, "lost 5;lost 6;");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_records_come_whole_in_time_order_and_only_when_due),
        cmocka_unit_test(test_mapping_has_its_path_without_the_kernels_marks),
        cmocka_unit_test(test_guests_sample_has_no_address_and_a_short_one_no_period),
        cmocka_unit_test(test_capture_has_its_parts_wherever_the_ring_ends),
        cmocka_unit_test(test_losses_are_counted_and_unknown_records_skipped),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
