#include "symbols/stacks.h"

#include <string.h>

#include "collect/clocks.h"
#include "model/each.h"
#include "symbols/stack_set.h"

struct waiting {
    struct stack *stand_in;
    struct whereabouts where; /* holds a reference to its space, which keeps `awaited` alive */
    struct mapping *awaited;
    uint64_t since_ns;
    struct capture capture;
    size_t size_bytes;
    uint64_t words[];
};

struct stacks {
    struct binaries *binaries;
    uint64_t patience_ns;
    struct unwinder unwinder;
    struct stack_set *set;
    GPtrArray *waiting;
    size_t waiting_bytes;
    struct trace trace;
};

static void request(void *data, struct mapping *mapping, uint32_t pid, uint64_t address)
{
    struct stacks *stacks = data;

    if (mapping->requested_ns)
        return;
    mapping->requested_ns = clock_raw_ns();
    binaries_request(stacks->binaries, mapping, pid, address);
}

static const struct code *find_code(void *data, struct mapping *mapping, uint32_t pid,
                                    uint64_t address)
{
    request(data, mapping, pid, address);
    return binaries_code(((struct stacks *)data)->binaries, mapping);
}

struct stacks *stacks_new(struct binaries *binaries, int64_t patience_ns)
{
    struct stacks *stacks = g_new0(struct stacks, 1);

    stacks->binaries = binaries;
    stacks->patience_ns = patience_ns;
    stacks->unwinder = (struct unwinder){ rules_new(), shortcuts_new(), find_code, stacks };
    stacks->set = stack_set_new();
    stacks->waiting = g_ptr_array_new();
    return stacks;
}

static void waiting_free(struct stacks *stacks, struct waiting *waiting)
{
    stacks->waiting_bytes -= waiting->size_bytes;
    stack_unref(waiting->stand_in);
    address_space_unref(waiting->where.space);
    g_free(waiting);
}

void stacks_free(struct stacks *stacks)
{
    EACH_POINTER (struct waiting, waiting, stacks->waiting)
        waiting_free(stacks, waiting);
    g_ptr_array_unref(stacks->waiting);
    stack_set_free(stacks->set);
    shortcuts_free(stacks->unwinder.shortcuts);
    rules_free(stacks->unwinder.rules);
    g_free(stacks);
}

/* Returns the end of the copy. */
static uint64_t *move_words(struct words *words, uint64_t *to)
{
    if (words->count)
        memcpy(to, words->at, words->count * sizeof *to);
    words->at = to;
    return to + words->count;
}

/* Returns a stand-in, or NULL if there is no room. */
static struct stack *put_off(struct stacks *stacks, const struct capture *capture,
                             const struct whereabouts *where)
{
    size_t size_bytes =
        sizeof(struct waiting) +
        sizeof(uint64_t) * (capture->kernel_returns.count + capture->linked_returns.count +
                            capture->registers.count + capture->stack.count);

    if (stacks->waiting_bytes + size_bytes > STACKS_WAITING_MAX_BYTES)
        return NULL;
    struct waiting *waiting = g_malloc(size_bytes);
    uint64_t *end = waiting->words;

    *waiting = (struct waiting){ stack_new(NULL, 0, false),
                                 *where,
                                 stacks->trace.awaited,
                                 clock_raw_ns(),
                                 *capture,
                                 size_bytes };
    waiting->stand_in->is_stand_in = true;
    address_space_ref(where->space);
    end = move_words(&waiting->capture.kernel_returns, end);
    end = move_words(&waiting->capture.linked_returns, end);
    end = move_words(&waiting->capture.registers, end);
    move_words(&waiting->capture.stack, end);
    stacks->waiting_bytes += size_bytes;
    g_ptr_array_add(stacks->waiting, waiting);
    return stack_ref(waiting->stand_in);
}

/* For the trace that was just made. */
static bool is_worth_waiting(const struct stacks *stacks, const struct capture *capture,
                             const struct whereabouts *where)
{
    const struct trace *trace = &stacks->trace;

    if (trace->known)
        return false;
    if (trace->awaited)
        return clock_raw_ns() < trace->awaited->requested_ns + stacks->patience_ns;
    return where->awaits_mappings && !trace->is_complete && capture->registers.count;
}

/* Returns a reference, for the trace that was just made. */
static struct stack *stack_of_trace(struct stacks *stacks)
{
    if (stacks->trace.known)
        return stack_ref(stacks->trace.known);
    struct stack *stack = stack_set_add(stacks->set, &stacks->trace);

    shortcuts_add(stacks->unwinder.shortcuts, &stacks->trace.evidence, stack);
    return stack;
}

static struct stack *take_capture(void *data, const struct capture *capture,
                                  const struct whereabouts *where)
{
    struct stacks *stacks = data;

    unwind(&stacks->unwinder, capture, where, &stacks->trace);
    struct stack *stand_in =
        is_worth_waiting(stacks, capture, where) ? put_off(stacks, capture, where) : NULL;

    return stand_in ? stand_in : stack_of_trace(stacks);
}

static void take_probe(void *data, uint32_t pid, struct address_space *space)
{
    EACH_POINTER (struct waiting, waiting, ((struct stacks *)data)->waiting) {
        if (waiting->where.pid != pid || !waiting->where.awaits_mappings)
            continue;
        address_space_ref(space);
        address_space_unref(waiting->where.space);
        waiting->where.space = space;
        waiting->where.awaits_mappings = false;
        waiting->awaited = NULL;
    }
}

struct code_sink stacks_sink(struct stacks *stacks)
{
    return (struct code_sink){ request, take_capture, take_probe, stacks };
}

/* Returns whether it is done. */
static bool resume(struct stacks *stacks, struct waiting *waiting, uint64_t now_ns)
{
    bool is_overdue = now_ns >= waiting->since_ns + stacks->patience_ns;

    if (!is_overdue && (waiting->awaited ? !binaries_code(stacks->binaries, waiting->awaited)
                                         : waiting->where.awaits_mappings))
        return false;
    unwind(&stacks->unwinder, &waiting->capture, &waiting->where, &stacks->trace);
    waiting->awaited = stacks->trace.awaited;
    if (!is_overdue && is_worth_waiting(stacks, &waiting->capture, &waiting->where))
        return false;
    waiting->stand_in->successor = stack_of_trace(stacks);
    return true;
}

bool stacks_resume(struct stacks *stacks)
{
    uint64_t now_ns = clock_raw_ns();

    for (guint i = stacks->waiting->len; i-- > 0;) {
        if (resume(stacks, stacks->waiting->pdata[i], now_ns))
            waiting_free(stacks, g_ptr_array_remove_index_fast(stacks->waiting, i));
    }
    return stacks->waiting->len;
}

bool stacks_settle(struct stacks *stacks, struct window *window)
{
    EACH (struct code_row, row, window->code) {
        struct stack *stand_in = row->callers;

        if (!stand_in || !stand_in->is_stand_in)
            continue;
        if (!stand_in->successor)
            return false;
        row->callers = g_steal_pointer(&stand_in->successor);
        stack_unref(stand_in);
    }
    shortcuts_age(stacks->unwinder.shortcuts, window->time_s);
    stack_set_age(stacks->set, window->time_s);
    return true;
}
