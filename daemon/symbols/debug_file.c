/* Opens debug files by path and by section, since libdwfl's search may ask a debuginfod server. */
#include "symbols/debug_file.h"

#include <libdeflate.h>
#include <lzma.h>

#include "opener/descriptor.h"
#include "symbols/input.h"

#define LINK_MAX_BYTES 8192
#define READ_BYTES (256 << 10)

struct search {
    const struct debug_places *places;
    const char *build_id; /* without one, the checksum tells the right file */
    uint32_t checksum;
    bool asks_opener;
};

/* A binary's names go to all who run it. So they must come from its owner or from root, and be
 * no more private than it is. */
static bool may_speak_for(const struct stat *binary, const struct stat *status)
{
    return (!status->st_uid || status->st_uid == binary->st_uid) &&
           !(binary->st_mode & ~status->st_mode & (S_IRGRP | S_IROTH)) &&
           (status->st_ino != binary->st_ino || status->st_dev != binary->st_dev);
}

/* Beside a binary no link is followed, since it could lead to a file system that hangs. */
static int open_beside(const char *binary_path, const char *name)
{
    g_autofree char *folder = g_path_get_dirname(binary_path);
    g_auto(GStrv) steps = g_strsplit(name, "/", -1);
    int fd = open(folder, O_PATH | O_CLOEXEC);

    for (char **step = steps; *step && fd >= 0; step++) {
        g_auto(Descriptor) outer_fd = fd;

        fd = openat(outer_fd, *step, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    }
    return fd;
}

static int open_place(const struct search *search, bool is_beside, const char *name)
{
    const struct debug_places *places = search->places;
    g_autofree char *path = g_build_filename(places->debug_dir, name, NULL);

    if (search->asks_opener)
        return opener_open_debug_file(places->opener, places->pid, is_beside ? places->address : 0,
                                      name);
    return is_beside ? open_beside(places->path, name) : open(path, O_PATH | O_CLOEXEC);
}

static bool has_checksum(int fd, off_t size_bytes, uint32_t wanted)
{
    g_autofree void *buffer = g_malloc(READ_BYTES);
    uint32_t checksum = 0;
    ssize_t got_bytes = 1;

    for (off_t at = 0; at < size_bytes && got_bytes > 0; at += got_bytes) {
        got_bytes = size_bytes > ELF_FILE_BUDGET_BYTES ? 0 : pread(fd, buffer, READ_BYTES, at);
        checksum = libdeflate_crc32(checksum, buffer, MAX(got_bytes, 0));
    }
    return got_bytes > 0 && checksum == wanted;
}

/* Takes the name over. */
static struct elf_file *try_place(const struct search *search, bool is_beside, char *name)
{
    g_autofree char *owned = name;
    g_auto(Descriptor) found_fd = strstr(owned, "../") ? -1 : open_place(search, is_beside, owned);
    struct stat status;

    if (found_fd < 0 || fstat(found_fd, &status) < 0 ||
        !may_speak_for(&search->places->status, &status))
        return NULL;
    g_auto(Descriptor) fd = search->asks_opener ? descriptor_steal(&found_fd)
                                                : descriptor_reopen_regular(found_fd, O_RDONLY);
    g_autoptr(ElfFile) file = fd < 0 ? NULL : elf_file_open(fd, NULL);
    g_autofree char *build_id = file ? elf_file_build_id(file) : NULL;

    if (!build_id || strcmp(build_id, search->build_id) != 0 ||
        (!*build_id && !has_checksum(fd, status.st_size, search->checksum)))
        return NULL;
    return g_steal_pointer(&file);
}

static struct elf_file *try_places(const struct search *search, const char *link)
{
    const char *id = search->build_id, *common = strstr(link, ".dwz/");
    g_autofree char *name = g_path_get_basename(link);
    g_autofree char *folder = g_path_get_dirname(search->places->path);
    struct elf_file *file =
        strlen(id) > 2
            ? try_place(search, false, g_strdup_printf(".build-id/%.2s/%s.debug", id, id + 2))
            : NULL;

    if (!file && common)
        file = try_place(search, false, g_strdup(common));
    if (file || !*link)
        return file;
    return try_place(search, true, g_strdup(name))
               ?: try_place(search, true, g_build_filename(".debug", name, NULL))
               ?: try_place(search, false, g_build_filename(folder, name, NULL));
}

/* Whether our own view and rights are as good as the process's. */
static bool is_in_plain_sight(const struct debug_places *places)
{
    struct stat status;

    return stat(places->path, &status) == 0 && status.st_dev == places->status.st_dev &&
           status.st_ino == places->status.st_ino && access(places->path, R_OK) == 0;
}

static struct elf_file *find(struct search search, const char *link)
{
    struct elf_file *file = try_places(&search, link);

    search.asks_opener = !file && search.places->opener && !is_in_plain_sight(search.places);
    return search.asks_opener ? try_places(&search, link) : file;
}

static struct input read_link(struct elf_file *file, const char *section)
{
    GElf_Shdr header;
    size_t index = elf_file_index_of(file, section, &header);
    const Elf_Data *data =
        index && header.sh_size <= LINK_MAX_BYTES ? elf_file_section_at(file, index).data : NULL;

    return data ? (struct input){ data->d_buf, data->d_size } : (struct input){ 0 };
}

struct elf_file *debug_file_find(const struct debug_places *places, struct elf_file *file)
{
    g_autofree char *build_id = elf_file_build_id(file);
    struct input link = read_link(file, ".gnu_debuglink");
    const char *name = input_string(&link);

    input_take(&link, link.left_bytes % 4);
    return find((struct search){ places, build_id, input_fixed(&link, 4) }, name);
}

struct elf_file *debug_file_find_common(const struct debug_places *places, struct elf_file *file)
{
    struct input link = read_link(file, ".gnu_debugaltlink");
    const char *path = input_string(&link);
    g_autoptr(GString) build_id = g_string_new(NULL);

    while (link.left_bytes)
        g_string_append_printf(build_id, "%02x", (unsigned)input_fixed(&link, 1));
    return build_id->len ? find((struct search){ places, build_id->str }, path) : NULL;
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
