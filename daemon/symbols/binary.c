#include "symbols/binary.h"

#include "opener/descriptor.h"
#include "symbols/debug_sections.h"

struct binary *binary_new(struct room *room, uint32_t owner)
{
    struct binary *binary = g_new(struct binary, 1);

    *binary = (struct binary){ .references = 1, .perf_map_fd = -1 };
    share_open(&binary->share, room, owner);
    return binary;
}

struct binary *binary_ref(struct binary *binary)
{
    g_atomic_int_inc(&binary->references);
    return binary;
}

void binary_unref(void *data)
{
    struct binary *binary = data;

    if (!binary || !g_atomic_int_dec_and_test(&binary->references))
        return;
    locator_free(binary->locator);
    debug_info_free(binary->debug_info);
    g_clear_pointer(&binary->put_off, elf_file_close);
    image_free(binary->image);
    cfi_free(binary->code.cfi);
    tail_calls_free(binary->code.tail_calls);
    perf_map_free(binary->perf_map);
    descriptor_clear(&binary->perf_map_fd);
    binary_unref(binary->names);
    share_close(&binary->share);
    g_free(binary);
}

static void keep_code(struct binary *binary, struct image *image, struct cfi *cfi)
{
    static gsize last_serial;

    if (!share_take(&binary->share, (image ? image_size_bytes(image) : 0) + cfi_size_bytes(cfi))) {
        g_clear_pointer(&image, image_free);
        g_clear_pointer(&cfi, cfi_free);
        binary->is_transient = true;
    }
    binary->image = image;
    binary->code = (struct code){ g_atomic_pointer_add(&last_serial, 1) + 1, image, cfi };
}

void binary_publish(struct binary *binary, struct image *image, struct cfi *cfi)
{
    keep_code(binary, image, cfi);
    g_atomic_int_set(&binary->step, BINARY_COMPLETE);
}

/* Opens it again, since an open file holds on to the symbol tables that were read from it. */
static struct elf_file *reopen_if_it_has_dwarf(struct elf_file *file)
{
    return debug_sections_are_in(file) ? elf_file_open(file->fd, NULL) : NULL;
}

struct elf_file *binary_load_code(struct binary *binary, int fd, const struct debug_places *places,
                                  bool can_wait)
{
    g_autoptr(ElfFile) file = elf_file_open(fd, NULL);
    g_autoptr(ElfFile) with_dwarf = reopen_if_it_has_dwarf(file);
    g_autoptr(ElfFile) separate = file && !with_dwarf ? debug_file_find(places, file) : NULL;
    struct image *image = file ? image_load(file, separate) : NULL;

    if (separate)
        with_dwarf = reopen_if_it_has_dwarf(separate);
    g_clear_pointer(&separate, elf_file_close);
    g_clear_pointer(&file, elf_file_close);
    keep_code(binary, image, cfi_load(fd));
    binary->code.tail_calls = tail_calls_load(fd, places->path, binary->image);
    binary->status = places->status;
    binary->put_off = can_wait && binary->image ? g_steal_pointer(&with_dwarf) : NULL;
    bool has_more = with_dwarf && binary->image;

    g_atomic_int_set(&binary->step, has_more ? BINARY_HAS_CODE : BINARY_COMPLETE);
    return has_more ? g_steal_pointer(&with_dwarf) : NULL;
}

void binary_load_debug_info(struct binary *binary, struct elf_file *file,
                            const struct debug_places *places)
{
    g_autoptr(ElfFile) owned = file;
    g_autoptr(ElfFile) common = owned ? debug_file_find_common(places, owned) : NULL;

    if (owned)
        binary->debug_info = debug_info_load(owned, common, &binary->share);
    g_atomic_int_set(&binary->step, BINARY_COMPLETE);
}
