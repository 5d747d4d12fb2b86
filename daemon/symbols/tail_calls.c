#include "symbols/tail_calls.h"

#include <dwarf.h>
#include <string.h>

#include "model/search.h"
#include "symbols/elf_file.h"

/* Real libraries have a tenth of either. */
#define FUNCTIONS_MAX 32768
#define TEXT_MAX_BYTES (16 << 20)

/* It reaches to the next one. */
struct function {
    uint32_t into_bytes; /* from the start of .text */
    uint8_t call;
    bool has_name;
};

struct tail_calls {
    uint64_t text_offset_bytes;
    size_t count;
    struct function functions[]; /* and one more, at the end of .text */
};

static int32_t read_32(const uint8_t *bytes)
{
    int32_t value;

    memcpy(&value, bytes, sizeof value);
    return value;
}

/* The index of the call frame information lists every function, in order. */
static struct tail_calls *list_functions(const struct elf_section *index,
                                         const struct elf_section *text)
{
    const uint8_t usual_header[] = { 1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
                                     DW_EH_PE_datarel | DW_EH_PE_sdata4 };
    const size_t header_bytes = 12, entry_bytes = 8;
    const uint8_t *bytes = index->data->d_buf;

    if (index->data->d_size < header_bytes || memcmp(bytes, usual_header, sizeof usual_header) != 0)
        return NULL;
    size_t entries = MIN((index->data->d_size - header_bytes) / entry_bytes, FUNCTIONS_MAX);
    struct tail_calls *calls = g_malloc0(sizeof *calls + (entries + 1) * sizeof(struct function));

    calls->text_offset_bytes = text->header.sh_offset;
    for (size_t i = 0; i < entries; i++) {
        uint64_t into_bytes = index->header.sh_addr - text->header.sh_addr +
                              read_32(bytes + header_bytes + i * entry_bytes);

        if (into_bytes < text->data->d_size &&
            (!calls->count || into_bytes > calls->functions[calls->count - 1].into_bytes))
            calls->functions[calls->count++].into_bytes = into_bytes;
    }
    calls->functions[calls->count].into_bytes = text->data->d_size;
    return calls;
}

/* Where the bytes would jump to if an instruction began there, or -1. Few that only look like a
 * jump lead exactly to the start of a function, so nothing needs to be disassembled. */
static int64_t jump_target(const uint8_t *text, int64_t at, int64_t end, int machine)
{
    if (machine == EM_AARCH64) {
        uint32_t word = at % 4 == 0 && at + 4 <= end ? read_32(text + at) : 0;

        return word >> 26 == 5 ? at + ((int32_t)(word << 6) >> 4) : -1;
    }
    if (text[at] == 0xeb && at + 2 <= end)
        return at + 2 + (int8_t)text[at + 1];
    bool is_conditional = at > 0 && text[at - 1] == 0x0f && text[at] >> 4 == 8;

    return (text[at] == 0xe9 || is_conditional) && at + 5 <= end ? at + 5 + read_32(text + at + 1)
                                                                 : -1;
}

/* The function that holds the byte, or NULL. */
static const struct function *function_at(const struct tail_calls *calls, uint64_t into_bytes)
{
    size_t after = SEARCH_FIRST(i, calls->count + 1, calls->functions[i].into_bytes > into_bytes);

    return after > 0 && after <= calls->count ? &calls->functions[after - 1] : NULL;
}

static void follow_jumps(struct tail_calls *calls, enum call call, const uint8_t *text, int machine)
{
    g_autoptr(GPtrArray) open = g_ptr_array_new();

    for (size_t i = 0; i < calls->count; i++) {
        if (calls->functions[i].call == call)
            g_ptr_array_add(open, &calls->functions[i]);
    }
    while (open->len) {
        const struct function *from = g_ptr_array_remove_index_fast(open, open->len - 1);

        for (int64_t at = from->into_bytes; at < from[1].into_bytes; at++) {
            int64_t target = jump_target(text, at, from[1].into_bytes, machine);
            struct function *to = target < 0 ? NULL : (struct function *)function_at(calls, target);

            if (to && to->into_bytes == target && !to->has_name && to->call == CALL_OTHER) {
                to->call = call;
                g_ptr_array_add(open, to);
            }
        }
    }
}

struct tail_calls *tail_calls_load(int fd, const char *path, const struct image *image)
{
    struct role role = runtimes_file_role(path);
    g_autoptr(ElfFile) file =
        image && role.runtime == RUNTIME_OPENMP ? elf_file_open(fd, NULL) : NULL;
    GElf_Ehdr header;

    if (!file || !gelf_getehdr(file->elf, &header) ||
        (header.e_machine != EM_X86_64 && header.e_machine != EM_AARCH64))
        return NULL;
    struct elf_section index = elf_file_section_named(file, ".eh_frame_hdr");
    struct elf_section text = elf_file_section_named(file, ".text");
    struct tail_calls *calls = index.data && text.data && text.data->d_size <= TEXT_MAX_BYTES
                                   ? list_functions(&index, &text)
                                   : NULL;

    if (!calls)
        return NULL;
    for (struct function *at = calls->functions; at < calls->functions + calls->count; at++) {
        uint64_t start;
        const char *symbol =
            image_symbol_at(image, calls->text_offset_bytes + at->into_bytes, &start);

        at->has_name = symbol;
        at->call = symbol ? runtimes_function_role(role, symbol).call : CALL_OTHER;
        /* Its body has returned by the time that it jumps. */
        if (at->call == CALL_REGION)
            at->call = CALL_FORK;
    }
    /* A region ends in a barrier, and a barrier may take a lock, but neither the other way round.
     */
    follow_jumps(calls, CALL_LOCK, text.data->d_buf, header.e_machine);
    follow_jumps(calls, CALL_BARRIER, text.data->d_buf, header.e_machine);
    follow_jumps(calls, CALL_FORK, text.data->d_buf, header.e_machine);
    return calls;
}

void tail_calls_free(struct tail_calls *calls)
{
    g_free(calls);
}

enum call tail_calls_at(const struct tail_calls *calls, uint64_t offset_bytes)
{
    const struct function *function =
        calls ? function_at(calls, offset_bytes - calls->text_offset_bytes) : NULL;

    return function ? function->call : CALL_OTHER;
}
