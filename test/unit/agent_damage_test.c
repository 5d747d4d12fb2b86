#include "agent_rig.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "model/error.h"

static void assert_refused(int fd, enum error_code code, const char *why)
{
    g_autoptr(GError) error = NULL;

    assert_null(agent_reader_new(fd, rig_clock(), &error));
    assert_int_equal(error->code, code);
    assert_contains(error->message, why);
}

static int new_memory(size_t size_bytes, int seals)
{
    int fd = memfd_create("test", MFD_ALLOW_SEALING);

    assert_return_code(ftruncate(fd, (off_t)size_bytes), errno);
    assert_return_code(fcntl(fd, F_ADD_SEALS, seals), errno);
    return fd;
}

static void test_only_sealed_memory_of_the_right_size_is_mapped(void **state)
{
    int fds[6] = {
        [2] = new_memory(layout_area_offset(1), F_SEAL_GROW),
        [3] = new_memory(layout_area_offset(1) - 1, F_SEAL_SHRINK),
        [4] = new_memory(layout_area_offset(1), F_SEAL_SHRINK | F_SEAL_WRITE),
        [5] = new_memory(layout_area_offset(1), F_SEAL_SHRINK),
    };

    assert_return_code(pipe(fds), errno);
    assert_refused(-1, ERROR_INVALID, "not a sealed memfd");
    assert_refused(fds[0], ERROR_INVALID, "not a sealed memfd");
    assert_refused(fds[2], ERROR_INVALID, "not a sealed memfd");
    assert_refused(fds[3], ERROR_INVALID, "has only");
    assert_refused(fds[4], ERROR_DENIED, "mapping");
    assert_refused(fds[5], ERROR_NOT_FOUND, "not set up yet");
    for (size_t i = 0; i < G_N_ELEMENTS(fds); i++)
        assert_return_code(close(fds[i]), errno);
}

static void test_header_of_another_kind_is_named(void **state)
{
    int fd = rig_start()->fd;

    agent_process.header->ticks_source = 9;
    assert_refused(fd, ERROR_INVALID, "unknown clock 9");
    agent_process.header->version = 77;
    assert_refused(fd, ERROR_INVALID, "layout 77");
    agent_process.header->magic = 1;
    assert_refused(fd, ERROR_INVALID, "not an agent's");
}

static void test_invalid_node_is_counted_and_those_before_it_are_read(void **state)
{
    struct rig_collector *collector = rig_start();

    rig_call("damaged");
    agent_process.header->slots[0].area->nodes[2].parent = 2;
    rig_read(collector);
    assert_int_equal(rig_calls(collector, NULL), 1);
    assert_int_equal(collector->losses[LOSS_AGENT_UNREADABLE], 1);
}

static void test_totals_that_shrink_and_recover_are_not_counted_twice(void **state)
{
    struct rig_collector *collector = rig_start();
    struct layout_node *node = &agent_process.header->slots[0].area->nodes[1];

    rig_read(collector);
    uint64_t timer = node->timer;
    node->calls = node->timer = 0;
    rig_read(collector);
    node->calls = node->timer = INT64_MAX - 1;
    rig_read(collector);
    node->calls = 1;
    node->timer = timer;
    rig_read(collector);
    assert_int_equal(collector->totals->len, 1);
    assert_int_equal(collector->losses[LOSS_AGENT_UNREADABLE], 1);
}

static void test_reader_does_not_fill_a_sparse_file_that_claims_to_be_full(void **state)
{
    struct rig_collector *collector = rig_start();
    static struct layout_area claims;
    struct stat before, after;

    claims.node_count = LAYOUT_AREA_NODES;
    claims.entry_count = claims.owner_count = UINT32_MAX;
    for (size_t area = 1; area < LAYOUT_AREAS; area++)
        assert_int_equal(pwrite(collector->fd, &claims, 64, (off_t)layout_area_offset(area)), 64);
    agent_process.header->area_count = LAYOUT_AREAS;

    fstat(collector->fd, &before);
    rig_read(collector);
    rig_place(collector, rig_tid(), ticks_nanoseconds());
    fstat(collector->fd, &after);
    assert_in_range((after.st_blocks - before.st_blocks) * 512, 0,
                    LAYOUT_AREAS * 3 * getpagesize());
    assert_int_equal(collector->losses[LOSS_AGENT_UNREADABLE], 1);
}

static void nest(const char *name)
{
    PHASOR_SCOPE(name);
    for (int i = 0; i < 4; i++) {
        PHASOR_SCOPE(i % 2 ? "odd" : "even");
        rig_spin(NS_PER_US);
    }
}

#define MEMBER(type, member, used_bytes)                                                           \
    {                                                                                              \
        offsetof(struct type, member), used_bytes                                                  \
    }

/* One word among those that a reader looks at, set to a value at some edge. */
static void damage(char *memory, uint32_t areas, GRand *random)
{
    static const struct {
        size_t offset_bytes, size_bytes;
    } parts[] = {
        MEMBER(layout_header, announced, 256), MEMBER(layout_area, innermost, 32),
        MEMBER(layout_area, owners, 48),       MEMBER(layout_area, nodes, 640),
        MEMBER(layout_area, nodes, 640),       MEMBER(layout_area, names, 16),
        MEMBER(layout_area, ring.ticks, 128),  MEMBER(layout_area, ring.entries, 64),
    };
    static const uint32_t edges[] = {
        0,
        1,
        2,
        3,
        LAYOUT_NAME_BYTES,
        LAYOUT_OWNERS,
        LAYOUT_AREAS,
        LAYOUT_AREA_NODES,
        LAYOUT_RING_ENTRIES,
        LAYOUT_AREA_NAME_BYTES,
        UINT32_C(1) << 31,
    };
    int part = g_rand_int_range(random, 0, G_N_ELEMENTS(parts));
    uint32_t value =
        edges[g_rand_int_range(random, 0, G_N_ELEMENTS(edges))] + g_rand_int_range(random, -1, 2);
    size_t offset_bytes = (part > 0 ? layout_area_offset(g_rand_int_range(random, 0, areas)) : 0) +
                          parts[part].offset_bytes +
                          4 * g_rand_int_range(random, 0, parts[part].size_bytes / 4);

    if (g_rand_int_range(random, 0, 4) == 0)
        value = g_rand_int(random);
    memcpy(memory + offset_bytes, &value, sizeof value);
}

static void assert_totals_are_sane(const GArray *totals)
{
    for (guint i = 0; i < totals->len; i++) {
        const struct phase_total *total = &g_array_index(totals, struct phase_total, i);

        assert_true(total->path->name[0] && g_utf8_validate(total->path->name, -1, NULL));
        assert_true((total->calls | total->wall_ns | total->self_ns | total->bytes) < UINT64_C(1)
                                                                                          << 62);
        assert_true(total->peer >= -1);
    }
}

static void test_random_damage_gives_sane_totals_or_a_counted_error(void **state)
{
    enum {
        AREAS = 3
    };
    g_autoptr(GRand) random = g_rand_new_with_seed(4);
    g_autoptr(GArray) totals = g_array_new(false, false, sizeof(struct phase_total));
    g_autoptr(GArray) cursors = g_array_new(false, false, sizeof(struct phase_cursor));
    struct agent_reading reading = { .totals = totals, .cursors = cursors };
    uint64_t start_ns = ticks_nanoseconds();

    phasor_begin("open");
    uint32_t tids[AREAS] = { rig_tid(), rig_run_thread(nest, "a"), rig_run_thread(nest, "b") };
    nest("c");
    int32_t span_ns = (int32_t)MIN(ticks_nanoseconds() - start_ns, NS_PER_S);
    int original = rig_receive(), fd = new_memory(layout_area_offset(AREAS), F_SEAL_SHRINK);
    char *memory = mmap(NULL, layout_area_offset(AREAS), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    for (int round = 0; round < 600; round++) {
        assert_int_equal(pread(original, memory, layout_area_offset(AREAS), 0),
                         layout_area_offset(AREAS));
        struct agent_reader *reader = agent_reader_new(fd, rig_clock(), NULL);

        for (int step = 0; step < 12; step++) {
            uint64_t time_ns = start_ns + g_rand_int_range(random, 0, 2 * span_ns);
            struct phase_path *path;

            for (int words = 0; words < 4; words++)
                damage(memory, AREAS, random);
            if (step == 0)
                agent_reader_resume(reader, (struct phase_cursor *)cursors->data,
                                    round % 2 ? cursors->len : 0);
            for (int i = 0; i < AREAS; i++)
                agent_reader_place(reader, tids[i], time_ns, &path, &(uint64_t){ 0 });
            agent_reader_take_reach_ns(reader);
            if (step == 6)
                agent_reader_thread_exited(reader, tids[round % AREAS], time_ns);
            g_array_set_size(totals, 0);
            g_array_set_size(cursors, 0);
            agent_reader_read(reader, step == 11 ? time_ns : 0, &reading);
            assert_totals_are_sane(totals);
        }
        agent_reader_free(reader);
    }
    assert_true(reading.losses[LOSS_AGENT_UNREADABLE] > 0);
    munmap(memory, layout_area_offset(AREAS));
    close(fd);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(test_only_sealed_memory_of_the_right_size_is_mapped),
        rig_test(test_header_of_another_kind_is_named),
        rig_test(test_invalid_node_is_counted_and_those_before_it_are_read),
        rig_test(test_totals_that_shrink_and_recover_are_not_counted_twice),
        rig_test(test_reader_does_not_fill_a_sparse_file_that_claims_to_be_full),
        rig_test(test_random_damage_gives_sane_totals_or_a_counted_error),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
