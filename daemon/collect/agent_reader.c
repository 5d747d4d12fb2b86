/* Maps an agent's memory, and checks and copies the parts of it that never change. */
#include "collect/agent_view.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "model/error.h"

/* Touching a mapping raises SIGBUS if the file has shrunk, or has no huge page left to give. The
 * seals are asked for first, because that cannot wait for a file system's server. */
static bool count_areas(int fd, uint32_t *areas, GError **error)
{
    int seals = fcntl(fd, F_GET_SEALS);
    struct statfs system;
    struct stat file;

    if (seals < 0 || !(seals & F_SEAL_SHRINK))
        return error_set(error, ERROR_INVALID, "an agent's memory is not a sealed memfd");
    if (fstatfs(fd, &system) != 0 || fstat(fd, &file) != 0)
        return error_set_errno(error, "examining an agent's memory");
    if (system.f_type != TMPFS_MAGIC)
        return error_set(error, ERROR_INVALID, "an agent's memory is in huge pages");
    if ((size_t)file.st_size < layout_area_offset(1))
        return error_set(error, ERROR_INVALID, "an agent's memory has only %jd bytes",
                         (intmax_t)file.st_size);
    *areas = MIN((file.st_size - LAYOUT_HEADER_BYTES) / LAYOUT_AREA_BYTES, LAYOUT_AREAS);
    return true;
}

static void *map_part(int fd, size_t offset_bytes, size_t size_bytes, int protection,
                      GError **error)
{
    void *part = mmap(NULL, size_bytes, protection, MAP_SHARED, fd, (off_t)offset_bytes);

    if (part == MAP_FAILED) {
        error_set_errno(error, "mapping an agent's memory");
        return NULL;
    }
    madvise(part, size_bytes, MADV_DONTDUMP);
    madvise(part, size_bytes, MADV_NOHUGEPAGE);
    return part;
}

static bool copy_header(struct agent_reader *reader, GError **error)
{
    const struct layout_header *header = reader->header;
    uint64_t magic = order_observe(&header->magic);
    uint32_t version = header->version, source = header->ticks_source;

    reader->id = header->id;
    reader->created_ns = header->created_ns;
    order_after_copy();
    if (magic == 0)
        return error_set(error, ERROR_NOT_FOUND, "an agent's memory is not set up yet");
    if (magic != LAYOUT_MAGIC)
        return error_set(error, ERROR_INVALID, "this memory is not an agent's");
    if (version != LAYOUT_VERSION)
        return error_set(error, ERROR_INVALID,
                         "an agent's memory has layout %" PRIu32 ", and this collector reads %d",
                         version, LAYOUT_VERSION);
    if (source != TICKS_COUNTER && source != TICKS_NANOSECONDS)
        return error_set(error, ERROR_INVALID, "an agent's memory names unknown clock %" PRIu32,
                         source);
    reader->source = source;
    return true;
}

static int compare_paths(const void *left_path, const void *right_path, void *unused)
{
    const struct phase_path *left = left_path, *right = right_path;

    if (left->parent != right->parent)
        return (uintptr_t)left->parent < (uintptr_t)right->parent ? -1 : 1;
    if (left->origin != right->origin)
        return left->origin < right->origin ? -1 : 1;
    return strcmp(left->name, right->name);
}

static void unref_path(void *path)
{
    phase_path_unref(path);
}

static void add_area_view(struct agent_reader *reader)
{
    struct agent_area_view area = { .nodes =
                                        g_array_new(false, true, sizeof(struct agent_node_view)) };

    g_array_set_size(area.nodes, 1);
    g_array_append_val(reader->areas, area);
}

static bool attach(struct agent_reader *reader, int fd, GError **error)
{
    if (!count_areas(fd, &reader->area_limit, error))
        return false;
    reader->header = map_part(fd, 0, LAYOUT_HEADER_BYTES, PROT_READ | PROT_WRITE, error);
    if (!reader->header || !copy_header(reader, error))
        return false;
    reader->mapped_areas = map_part(fd, layout_area_offset(0), LAYOUT_AREA_BYTES, PROT_READ, error);
    if (!reader->mapped_areas)
        return false;

    /* A plain store, as the program could starve a loop of exchanges. Either reader's time will do
     * if two race. */
    if (!order_load(&reader->header->wanted_since_ticks))
        order_store(&reader->header->wanted_since_ticks, ticks_now(reader->source));
    return true;
}

struct agent_reader *agent_reader_new(int fd, const struct agent_clock *clock, GError **error)
{
    struct agent_reader *reader = g_new0(struct agent_reader, 1);

    reader->clock = clock;
    reader->areas = g_array_new(false, false, sizeof(struct agent_area_view));
    reader->paths = g_tree_new_full(compare_paths, NULL, unref_path, NULL);
    reader->owners = g_hash_table_new(NULL, NULL);
    reader->searched = g_array_new(false, false, sizeof(uint32_t));
    add_area_view(reader);
    if (!attach(reader, fd, error)) {
        agent_reader_free(reader);
        return NULL;
    }
    return reader;
}

void agent_reader_free(struct agent_reader *reader)
{
    if (!reader)
        return;
    if (reader->allowance)
        *reader->allowance += reader->charged;
    if (reader->header)
        munmap(reader->header, LAYOUT_HEADER_BYTES);
    if (reader->mapped_areas)
        munmap((void *)reader->mapped_areas, reader->areas->len * LAYOUT_AREA_BYTES);
    for (uint32_t area = 0; area < reader->areas->len; area++)
        g_array_unref(agent_view_area(reader, area)->nodes);
    g_array_unref(reader->areas);
    g_tree_unref(reader->paths);
    g_hash_table_unref(reader->owners);
    g_array_unref(reader->searched);
    g_free(reader);
}

void agent_reader_share_allowance(struct agent_reader *reader, uint32_t *allowance)
{
    reader->allowance = allowance;
}

static bool charge(struct agent_reader *reader, uint32_t count)
{
    if (!reader->allowance)
        return true;
    if (count > *reader->allowance)
        return false;
    *reader->allowance -= count;
    reader->charged += count;
    return true;
}

uint64_t agent_reader_id(const struct agent_reader *reader)
{
    return reader->id;
}

uint64_t agent_reader_created_ns(const struct agent_reader *reader)
{
    return reader->created_ns;
}

/* One mapping that grows, so that an agent costs neither gigabytes of address space nor a mapping
 * for each of its threads. */
void agent_view_find_areas(struct agent_reader *reader)
{
    uint32_t count = order_observe(&reader->header->area_count);

    if (count <= reader->areas->len)
        return;
    void *moved = count > reader->area_limit || !charge(reader, count - reader->areas->len)
                      ? MAP_FAILED
                      : mremap((void *)reader->mapped_areas, reader->areas->len * LAYOUT_AREA_BYTES,
                               count * LAYOUT_AREA_BYTES, MREMAP_MAYMOVE);
    if (moved == MAP_FAILED) {
        reader->damaged = true;
        return;
    }
    reader->mapped_areas = moved;
    while (reader->areas->len < count)
        add_area_view(reader);
}

/* Bytes that are not UTF-8 become \xNN, which keeps names in other encodings apart. */
static char *escape_name(const char *name)
{
    GString *text = g_string_new(NULL);

    for (const char *end; !g_utf8_validate(name, -1, &end); name = end + 1) {
        g_string_append_len(text, name, end - name);
        g_string_append_printf(text, "\\x%02x", (uint8_t)*end);
    }
    return g_string_free(g_string_append(text, name), false);
}

/* Threads that run the same phases share their paths. */
static struct phase_path *intern_path(struct agent_reader *reader, struct phase_path *parent,
                                      const char *name, enum layout_origin origin)
{
    g_autofree char *text = escape_name(name);
    struct phase_path *path = phase_path_new(
        parent, text, layout_is_named_by_program(origin) ? PHASE_USER : PHASE_RUNTIME);
    struct phase_path *known = g_tree_lookup(reader->paths, path);

    if (known) {
        phase_path_unref(path);
        return known;
    }
    g_tree_insert(reader->paths, path, path);
    return path;
}

/* A node of zeros is invalid, so the holes of a sparse file are never read far. */
static bool adopt_node(struct agent_reader *reader, const struct layout_area *shared,
                       struct agent_area_view *area)
{
    const struct layout_node *source = &shared->nodes[area->nodes->len];
    struct agent_node_view node = { .parent = source->parent, .key = source->key };
    uint32_t name_offset = source->name_offset, name_bytes = source->name_bytes;
    char name[LAYOUT_NAME_BYTES] = "";

    order_after_copy();
    if (node.parent >= area->nodes->len || node.key.origin >= LAYOUT_ORIGINS ||
        node.key.peer < -1 || node.key.size_class > layout_size_class(INT64_MAX) ||
        name_bytes >= sizeof name || name_offset > sizeof shared->names - name_bytes)
        return false;
    memcpy(name, shared->names + name_offset, name_bytes);
    order_after_copy();

    const struct agent_node_view *parent = agent_view_node(area, node.parent);
    if (name[0] == '\0' || parent->depth == LAYOUT_DEPTH ||
        reader->node_count == LAYOUT_PROCESS_NODES || !charge(reader, 1))
        return false;
    node.depth = parent->depth + 1;
    node.path = node.key.origin == LAYOUT_MESSAGE
                    ? parent->path
                    : intern_path(reader, parent->path, name, node.key.origin);
    for (; parent->depth && !node.is_nested; parent = agent_view_node(area, parent->parent))
        node.is_nested = parent->key.site == node.key.site;
    g_array_append_val(area->nodes, node);
    reader->node_count++;
    return true;
}

uint32_t agent_view_find_nodes(struct agent_reader *reader, uint32_t index)
{
    const struct layout_area *shared = agent_view_shared(reader, index);
    struct agent_area_view *area = agent_view_area(reader, index);
    uint32_t count = order_observe(&shared->node_count);

    while (area->nodes->len < count) {
        if (area->nodes->len == LAYOUT_AREA_NODES || !adopt_node(reader, shared, area)) {
            reader->damaged = true;
            break;
        }
    }
    return area->nodes->len;
}
