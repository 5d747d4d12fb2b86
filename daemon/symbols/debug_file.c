/* Opens debug files by path and by section, since libdwfl's search may ask a debuginfod server. */
#include "symbols/debug_file.h"

#include <fcntl.h>
#include <lzma.h>
#include <string.h>

#include "opener/descriptor.h"

struct elf_file *debug_file_open_separate(const char *debug_dir, const char *build_id)
{
    if (strlen(build_id) <= 2)
        return NULL;
    g_autofree char *path =
        g_strdup_printf("%s/.build-id/%.2s/%s.debug", debug_dir, build_id, build_id + 2);
    g_auto(Descriptor) fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    g_autoptr(ElfFile) file = fd < 0 ? NULL : elf_file_open(fd, NULL);
    g_autofree char *found_id = file ? elf_file_build_id(file) : NULL;

    return g_strcmp0(found_id, build_id) ? NULL : g_steal_pointer(&file);
}

struct elf_file *debug_file_open_embedded(struct elf_file *file)
{
    const Elf_Data *packed = elf_file_section_named(file, ".gnu_debugdata").data;
    __attribute__((cleanup(lzma_end))) lzma_stream stream = LZMA_STREAM_INIT;
    g_autofree uint8_t *plain = NULL;

    if (!packed)
        return NULL;
    /* The decoder of `xz -9` takes a little over 64 MiB. */
    lzma_ret status = lzma_stream_decoder(&stream, UINT64_C(2) * DEBUG_FILE_EMBEDDED_MAX_BYTES, 0);

    stream.next_in = packed->d_buf;
    stream.avail_in = packed->d_size;
    for (size_t room_bytes = 1 << 16;
         status == LZMA_OK && room_bytes <= DEBUG_FILE_EMBEDDED_MAX_BYTES; room_bytes *= 2) {
        plain = g_realloc(plain, room_bytes);
        stream.next_out = plain + stream.total_out;
        stream.avail_out = room_bytes - stream.total_out;
        status = lzma_code(&stream, LZMA_FINISH);
    }
    if (status != LZMA_STREAM_END)
        return NULL;
    return elf_file_open_memory(g_steal_pointer(&plain), stream.total_out, NULL);
}
