/* against_libdw RATE COMMAND...: samples the command with phasor's collector and unwinder, and then
 * has libdw unwind the same captures. Ends standard error with a line of JSON on how they compare.
 */
#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cmd/child.h"
#include "collect/collector.h"
#include "model/each.h"
#include "model/units.h"
#include "opener/descriptor.h"
#include "symbols/cursor.h"
#include "symbols/stacks.h"

struct kept {
    struct address_space *space;
    struct stack *ours;
    struct cursor cursor;
    size_t kernel_frames;
    bool is_in_kernel;
};

static struct stacks *stacks;
static GArray *all_kept;
/* The one that libdw is at, and what it has found. */
static const struct kept *current;
static GArray *theirs;

static struct stack *keep(void *data, const struct capture *capture,
                          const struct whereabouts *where)
{
    static const uint8_t order[REGISTERS] = { REGISTERS_PERF_ORDER };
    struct stack *ours = stacks_sink(stacks).unwind(data, capture, where);
    size_t size_bytes = capture->stack.count * sizeof(uint64_t);

    if (!capture->registers.count)
        return ours;
    struct kept kept = {
        address_space_ref(where->space),
        stack_ref(ours),
        { .stack = { memcpy(g_malloc(size_bytes + 1), capture->stack.at, size_bytes),
                     capture->stack.count } },
        capture->kernel_returns.count,
        capture->is_in_kernel,
    };

    for (size_t i = 0; i < REGISTERS; i++)
        cursor_set(&kept.cursor, order[i], capture->registers.at[i]);
    kept.cursor.stack_start = kept.cursor.values[REGISTER_SP];
    g_array_append_val(all_kept, kept);
    return ours;
}

static bool resume(void *data)
{
    return stacks_resume(stacks);
}

static void drop_batch(void *data, struct batch *batch)
{
}

static int open_mapped(const struct mapping *mapping)
{
    if (strcmp(mapping->path, MAPPING_VDSO) != 0)
        return open(mapping->path, O_RDONLY | O_CLOEXEC);
    int fd = memfd_create("vdso", MFD_CLOEXEC);

    return write(fd, (void *)getauxval(AT_SYSINFO_EHDR), mapping->end - mapping->start) > 0 ? fd
                                                                                            : -1;
}

/* Tells libdw of the file at an address, if it does not know yet. */
static void report(Dwfl *session, uint64_t address)
{
    struct frame frame = { address_space_find(current->space, address), address };
    struct elf_code code;

    if (!frame.mapping || dwfl_addrmodule(session, address))
        return;
    g_auto(Descriptor) fd = open_mapped(frame.mapping);
    g_autoptr(ElfFile) file = elf_file_open(fd, NULL);

    if (!file)
        return;
    elf_file_find_code(file, &code);
    dwfl_report_elf(session, frame.mapping->path, frame.mapping->path, dup(fd),
                    address - elf_code_address(&code, frame_offset_bytes(&frame)), true);
}

static int take_frame(Dwfl_Frame *state, void *session)
{
    Dwarf_Addr address;
    bool is_exact;

    dwfl_frame_pc(state, &address, NULL);
    report(session, address);
    dwfl_frame_pc(state, &address, &is_exact);
    struct frame frame = { address_space_find(current->space, address), address - !is_exact };

    if (!frame.mapping || theirs->len > STACK_FRAMES_MAX)
        return DWARF_CB_ABORT;
    g_array_append_val(theirs, frame);
    return DWARF_CB_OK;
}

static pid_t next_thread(Dwfl *session, void *data, void **thread)
{
    return *thread ? 0 : (*thread = session, 1);
}

static bool read_word(Dwfl *session, Dwarf_Addr address, Dwarf_Word *word, void *data)
{
    return cursor_read(&current->cursor, address, word);
}

static bool set_registers(Dwfl_Thread *thread, void *data)
{
    dwfl_thread_state_register_pc(thread, current->cursor.values[REGISTER_PC]);
    return dwfl_thread_state_registers(thread, 0, MAX(REGISTER_SP, REGISTER_RETURN) + 1,
                                       current->cursor.values);
}

static int find_no_debug_file(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
                              const char *path, const char *link, GElf_Word crc, char **found)
{
    return -1;
}

static Dwfl *unwind_with_libdw(const struct kept *kept)
{
    static const Dwfl_Callbacks files = { .find_debuginfo = find_no_debug_file };
    static const Dwfl_Thread_Callbacks threads = { .next_thread = next_thread,
                                                   .memory_read = read_word,
                                                   .set_initial_registers = set_registers };
    static const struct address_space *space;
    static Dwfl *session;

    current = kept;
    g_array_set_size(theirs, 0);
    if (!session || kept->space != space) {
        dwfl_end(session);
        session = dwfl_begin(&files);
        space = kept->space;
    }
    report(session, kept->cursor.values[REGISTER_PC]);
    if (dwfl_pid(session) == 1 || dwfl_attach_state(session, NULL, 1, &threads, NULL))
        dwfl_getthread_frames(session, 1, take_frame, session);
    return session;
}

/* Where there is no rule, as in _fini, libdw follows the frame pointer and so skips a caller. */
static bool has_rule(Dwfl *session, uint64_t address)
{
    Dwfl_Module *module = dwfl_addrmodule(session, address);
    Dwarf_Addr bias;
    Dwarf_CFI *cfi = module ? dwfl_module_eh_cfi(module, &bias) : NULL;
    g_autofree Dwarf_Frame *frame = NULL;

    return cfi && dwarf_cfi_addrframe(cfi, address - bias, &frame) == 0;
}

static int by_space(const void *a, const void *b)
{
    uintptr_t x = (uintptr_t)((const struct kept *)a)->space;
    uintptr_t y = (uintptr_t)((const struct kept *)b)->space;

    return (x > y) - (x < y);
}

enum verdict {
    SAME,
    OURS_LONGER,
    THEIRS_LONGER,
    DIFFERENT
};

static enum verdict compare(const struct kept *kept, const struct stack *ours)
{
    size_t mine = kept->kernel_frames, their = !kept->is_in_kernel;
    Dwfl *session = unwind_with_libdw(kept);

    for (; mine < ours->depth && their < theirs->len; mine++, their++) {
        const struct frame *x = &ours->frames[mine],
                           *y = &g_array_index(theirs, struct frame, their);

        if (strcmp(x->mapping->path, y->mapping->path) != 0 ||
            frame_offset_bytes(x) != frame_offset_bytes(y))
            return their && !has_rule(session, y[-1].address) ? OURS_LONGER : DIFFERENT;
    }
    return mine < ours->depth ? OURS_LONGER : their < theirs->len ? THEIRS_LONGER : SAME;
}

int main(int argc, char **argv)
{
    g_autoptr(GError) error = NULL;
    struct resumption nothing = { 0, 0, g_array_new(0, 0, sizeof(struct job_row)),
                                  g_array_new(0, 0, sizeof(struct process_row)),
                                  g_array_new(0, 0, sizeof(struct cursor_row)) };
    unsigned counts[DIFFERENT + 1] = { 0 }, complete = 0;
    struct child child;
    int unheard[2];

    if (argc < 3 || !child_prepare(&child, argv + 2, &error) || pipe2(unheard, O_CLOEXEC))
        g_error("usage: against_libdw RATE COMMAND...");
    struct opener *opener = opener_new_local("/nonexistent");

    stacks = stacks_new(binaries_new(opener), 30 * NS_PER_S);
    all_kept = g_array_new(FALSE, FALSE, sizeof(struct kept));
    theirs = g_array_new(FALSE, FALSE, sizeof(struct frame));
    struct collector_setup setup = {
        .opener = opener,
        .node = "node",
        .sys_root = "/nonexistent",
        .rate_hz = strtoul(argv[1], NULL, 10),
        .tree_pid = child.pid,
        .agent_fd = unheard[0],
        .wake_fd = child.signal_fd,
        .resumption = &nothing,
        .code = stacks_sink(stacks),
        .passed = resume,
        .closed = drop_batch,
    };

    setup.code.unwind = keep;
    struct collector *collector = collector_new(&setup, &error);

    if (!collector || child_start(&child))
        g_error("%s", error ? error->message : "cannot run the command");
    while (!child_poll(&child))
        collector_run(collector);
    collector_finish(collector, child.own_cpu_ns, child.tree_cpu_ns);
    while (stacks_resume(stacks))
        g_usleep(1000);

    g_array_sort(all_kept, by_space);
    EACH (struct kept, kept, all_kept) {
        const struct stack *ours = kept->ours->is_stand_in ? kept->ours->successor : kept->ours;

        complete += ours->is_complete;
        counts[compare(kept, ours)]++;
    }
    fprintf(stderr,
            "\n{\"samples\": %u, \"complete\": %u, \"same\": %u, \"ours_longer\": %u, "
            "\"theirs_longer\": %u, \"different\": %u}\n",
            all_kept->len, complete, counts[SAME], counts[OURS_LONGER], counts[THEIRS_LONGER],
            counts[DIFFERENT]);
    return child_end_alike(&child);
}
