/* Unwinds captures of this program's own stack: whole, cut short, damaged and late. */
#include "unit.h"

#include <execinfo.h>
#include <ucontext.h>
#include <unistd.h>

#include "model/registers.h"
#include "model/units.h"
#include "symbols/stacks.h"

#define WORDS (CAPTURE_STACK_MAX_BYTES / sizeof(uint64_t))
#define LONG_NS (60 * NS_PER_S)

extern void *__libc_stack_end; /* NOLINT(bugprone-reserved-identifier): glibc's. */

struct scene {
    struct opener *opener;
    struct binaries *binaries;
    struct stacks *stacks;
    struct whereabouts where;
    struct capture capture;
    uint64_t registers[REGISTERS], words[WORDS];
    void *truth[64]; /* return addresses */
    unsigned depth;
};

static void add_mapping(const struct mapping_facts *facts, void *space)
{
    address_space_add(space, mapping_new(facts, g_get_real_time() * NS_PER_US));
}

static void read_registers(const mcontext_t *context, uint64_t *registers)
{
#ifdef __x86_64__
    static const int order[] = { REG_RAX, REG_RBX, REG_RCX, REG_RDX, REG_RSI, REG_RDI,
                                 REG_RBP, REG_RSP, REG_RIP, REG_R8,  REG_R9,  REG_R10,
                                 REG_R11, REG_R12, REG_R13, REG_R14, REG_R15 };

    for (int i = 0; i < REGISTERS; i++)
        registers[i] = context->gregs[order[i]];
#else
    memcpy(registers, (const char *)context + offsetof(mcontext_t, regs),
           REGISTERS * sizeof *registers);
#endif
}

static __attribute__((noinline, no_sanitize("address"))) void take_capture(struct scene *scene)
{
    ucontext_t context = { 0 };
    void *returns[G_N_ELEMENTS(scene->truth)];
    int count = backtrace(returns, G_N_ELEMENTS(returns)), first = 0;

    while (returns[first] != __builtin_return_address(0))
        first++;
    for (int i = first; i < count; i++)
        scene->truth[scene->depth++] = returns[i];
    getcontext(&context);
    read_registers(&context.uc_mcontext, scene->registers);
    const volatile uint64_t *top = (void *)scene->registers[REGISTER_SP];
    size_t words = MIN(WORDS, (size_t)((uint64_t *)__libc_stack_end - top));

    for (size_t i = 0; i < words; i++)
        scene->words[i] = top[i];
    scene->capture = (struct capture){ .registers = { scene->registers, REGISTERS },
                                       .stack = { scene->words, words },
                                       .has_user_part = true };
}

static int set_up(void **state)
{
    struct scene *scene = *state = g_new0(struct scene, 1);

    scene->opener = opener_new_local("/sys");
    scene->binaries = binaries_new(scene->opener);
    scene->stacks = stacks_new(scene->binaries, LONG_NS);
    scene->where.pid = getpid();
    take_capture(scene);
    return opener_list_mappings(scene->opener, getpid(), add_mapping, &scene->where.space);
}

static int tear_down(void **state)
{
    g_autofree struct scene *scene = *state;

    stacks_free(scene->stacks);
    binaries_free(scene->binaries);
    address_space_unref(scene->where.space);
    opener_free(scene->opener);
    return 0;
}

static struct window *sample(struct scene *scene, const struct whereabouts *where)
{
    struct window *window = window_new();
    struct code_row row = {
        .callers = stacks_sink(scene->stacks).unwind(scene->stacks, &scene->capture, where)
    };

    g_array_append_val(window->code, row);
    return window;
}

/* Frees the window, and returns a reference to its one stack. */
static struct stack *settled(struct scene *scene, struct window *window)
{
    while (stacks_resume(scene->stacks))
        g_usleep(1000);
    assert_true(stacks_settle(scene->stacks, window));
    struct stack *stack = stack_ref(g_array_index(window->code, struct code_row, 0).callers);

    window_free(window);
    return stack;
}

/* Drops the reference, and returns the depth. */
static unsigned assert_true_so_far(const struct scene *scene, struct stack *stack)
{
    unsigned depth = stack->depth;

    assert_in_range(depth, 0, scene->depth);
    for (unsigned i = 0; i < depth; i++)
        assert_int_equal(stack->frames[i].address + 1, (uintptr_t)scene->truth[i]);
    assert_int_equal(stack->is_complete, depth == scene->depth);
    stack_unref(stack);
    return depth;
}

static void test_sample_waits_for_its_files_and_equal_ones_share_a_stack(void **state)
{
    struct scene *scene = *state;
    struct stack *first = settled(scene, sample(scene, &scene->where));
    struct window *again = sample(scene, &scene->where);

    assert_ptr_equal(g_array_index(again->code, struct code_row, 0).callers, first);
    assert_int_equal(assert_true_so_far(scene, first), scene->depth);
    window_free(again);
}

static uint64_t serial_at(struct scene *scene, int64_t time_s)
{
    struct window *window = sample(scene, &scene->where);

    window->time_s = time_s;
    struct stack *stack = settled(scene, window);
    uint64_t serial = stack->serial;

    stack_unref(stack);
    return serial;
}

static void test_incomplete_stack_is_renewed_so_that_its_names_are(void **state)
{
    struct scene *scene = *state;
    uint64_t whole = serial_at(scene, 100);

    assert_int_equal(serial_at(scene, 200), whole);
    scene->capture.stack.count = 0;
    uint64_t cut = serial_at(scene, 200);

    assert_int_equal(serial_at(scene, 300), cut);
    assert_int_not_equal(serial_at(scene, 300), cut);
}

static void test_any_shorter_copy_gives_the_innermost_frames_and_no_others(void **state)
{
    struct scene *scene = *state;
    unsigned before = scene->depth;

    while (scene->capture.stack.count--) {
        unsigned depth = assert_true_so_far(scene, settled(scene, sample(scene, &scene->where)));

        assert_in_range(depth, 0, before);
        before = depth;
    }
    assert_int_equal(before, 0);
}

static void test_damaged_capture_gives_frames_in_code_and_the_same_with_a_shortcut(void **state)
{
    struct scene *scene = *state;
    g_autoptr(GRand) random = g_rand_new_with_seed(3);
    const struct scene whole = *scene;
    int words = (int)scene->capture.stack.count;

    for (int round = 0; round < 5000; round++) {
        memcpy(scene->words, whole.words, sizeof whole.words);
        memcpy(scene->registers, whole.registers, sizeof whole.registers);
        /* This leaves a shortcut for the whole stack. */
        stack_unref(settled(scene, sample(scene, &scene->where)));
        for (int left = g_rand_int_range(random, 1, 200); left > 0; left--) {
            uint64_t *word = left % 50 ? &scene->words[g_rand_int_range(random, 0, words)]
                                       : &scene->registers[g_rand_int_range(random, 0, REGISTERS)];

            *word =
                whole.words[g_rand_int_range(random, 0, words)] + g_rand_int_range(random, -64, 64);
        }
        struct stack *stack = settled(scene, sample(scene, &scene->where));

        for (unsigned i = 0; i < stack->depth; i++)
            assert_non_null(address_space_find(scene->where.space, stack->frames[i].address));
        /* Any new mapping rules the shortcuts out. */
        add_mapping(&(struct mapping_facts){ .start = UINT64_C(1) << 60,
                                             .end = (UINT64_C(1) << 60) + 1,
                                             .path = "" },
                    &scene->where.space);
        struct stack *walked = settled(scene, sample(scene, &scene->where));

        assert_ptr_equal(walked, stack);
        stack_unref(walked);
        stack_unref(stack);
    }
}

static void test_sample_of_an_older_process_waits_for_its_mappings(void **state)
{
    struct scene *scene = *state;
    struct window *window =
        sample(scene, &(struct whereabouts){ getpid(), .awaits_mappings = true });

    assert_true(stacks_resume(scene->stacks));
    assert_false(stacks_settle(scene->stacks, window));
    stacks_sink(scene->stacks).probed(scene->stacks, getpid(), scene->where.space);
    assert_int_equal(assert_true_so_far(scene, settled(scene, window)), scene->depth);
}

static void test_waiting_has_an_end_and_a_size(void **state)
{
    struct scene *scene = *state;
    const struct whereabouts unknown = { getpid(), .awaits_mappings = true };
    size_t copied_bytes = 0;

    for (bool waits = true; waits; copied_bytes += scene->capture.stack.count * sizeof(uint64_t)) {
        struct window *window = sample(scene, &unknown);

        waits = !stacks_settle(scene->stacks, window);
        window_free(window);
        assert_true(copied_bytes <= STACKS_WAITING_MAX_BYTES);
    }
    assert_true(copied_bytes > STACKS_WAITING_MAX_BYTES / 2);
    stacks_free(scene->stacks);
    scene->stacks = stacks_new(scene->binaries, NS_PER_MS);
    assert_int_equal(assert_true_so_far(scene, settled(scene, sample(scene, &unknown))), 0);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_sample_waits_for_its_files_and_equal_ones_share_a_stack),
        TEST(test_incomplete_stack_is_renewed_so_that_its_names_are),
        TEST(test_any_shorter_copy_gives_the_innermost_frames_and_no_others),
        TEST(test_damaged_capture_gives_frames_in_code_and_the_same_with_a_shortcut),
        TEST(test_sample_of_an_older_process_waits_for_its_mappings),
        TEST(test_waiting_has_an_end_and_a_size),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
