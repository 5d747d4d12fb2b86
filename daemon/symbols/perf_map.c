#include "symbols/perf_map.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "symbols/demangle.h"

/* A longer line is left out. */
#define READ_BYTES (64 << 10)
#define TAIL_BYTES 128
#define OVERHEAD_BYTES 128

struct piece {
    uint64_t start, end;
    char name[];
};

struct perf_map {
    struct share *share;
    GHashTable *locations; /* by name; the locating thread's */
    GMutex lock;           /* for the pieces; never held across a wait */
    GSequence *pieces;     /* in order, and apart */
    GMutex reading;        /* for the rest */
    size_t pieces_bytes, taken_bytes;
    off_t position_bytes, read_bytes;
    bool is_in_long_line, is_given_up;
    char tail[TAIL_BYTES]; /* what came last before the position */
    size_t tail_bytes;
};

struct perf_map *perf_map_new(struct share *share)
{
    struct perf_map *map = g_new(struct perf_map, 1);

    *map = (struct perf_map){
        share,
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
        .pieces = g_sequence_new(g_free),
    };
    g_mutex_init(&map->lock);
    g_mutex_init(&map->reading);
    return map;
}

void perf_map_free(struct perf_map *map)
{
    if (!map)
        return;
    g_hash_table_unref(map->locations);
    g_sequence_free(map->pieces);
    g_mutex_clear(&map->lock);
    g_mutex_clear(&map->reading);
    g_free(map);
}

static int compare_ends(gconstpointer a, gconstpointer b, void *data)
{
    const struct piece *left = a, *right = b;

    return (left->end > right->end) - (left->end < right->end);
}

static GSequenceIter *first_ending_after(struct perf_map *map, uint64_t address)
{
    return g_sequence_search(map->pieces, &(struct piece){ .end = address }, compare_ends, NULL);
}

static struct piece *piece_at(GSequenceIter *place)
{
    return g_sequence_iter_is_end(place) ? NULL : g_sequence_get(place);
}

static void insert(struct perf_map *map, GSequenceIter *before, uint64_t start, uint64_t end,
                   const char *name)
{
    struct piece *piece = g_malloc(sizeof *piece + strlen(name) + 1);

    *piece = (struct piece){ start, end };
    memcpy(piece->name, name, strlen(name) + 1);
    g_sequence_insert_before(before, piece);
    map->pieces_bytes += strlen(name) + OVERHEAD_BYTES;
}

static void cover(struct perf_map *map, uint64_t start, uint64_t end, const char *name)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&map->lock);
    GSequenceIter *place = first_ending_after(map, start);
    struct piece *old = piece_at(place);

    if (old && old->start < start)
        insert(map, place, old->start, start, old->name);
    for (; old && old->end <= end; old = piece_at(place)) {
        map->pieces_bytes -= strlen(old->name) + OVERHEAD_BYTES;
        place = g_sequence_iter_next(place);
        g_sequence_remove(g_sequence_iter_prev(place));
    }
    if (old)
        old->start = MAX(old->start, end);
    insert(map, place, start, end, name);
}

static bool take_number(char **text, uint64_t *number)
{
    *text += strspn(*text, " \t");
    if (!g_ascii_isxdigit(**text))
        return false;
    *number = g_ascii_strtoull(*text, text, 16);
    return g_ascii_isspace(**text);
}

static void take_line(struct perf_map *map, char *line)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    uint64_t start, size_bytes;

    line += g_str_has_prefix(line, byte_order_mark) ? strlen(byte_order_mark) : 0;
    if (!take_number(&line, &start) || !take_number(&line, &size_bytes) ||
        start + size_bytes <= start || !*g_strstrip(line))
        return;
    line[strnlen(line, DEMANGLE_MAX_BYTES + 1)] = '\0';
    cover(map, start, start + size_bytes, line);
}

static void start_again(struct perf_map *map)
{
    GSequence *old = map->pieces;

    g_mutex_lock(&map->lock);
    map->pieces = g_sequence_new(g_free);
    g_mutex_unlock(&map->lock);
    g_sequence_free(old);
    share_give_back(map->share, map->taken_bytes);
    map->pieces_bytes = map->taken_bytes = map->tail_bytes = map->position_bytes = 0;
    map->is_in_long_line = false;
}

/* Java writes the whole file anew each time that it is asked to. */
static bool is_rewritten(const struct perf_map *map, int fd)
{
    char tail[TAIL_BYTES];

    return pread(fd, tail, map->tail_bytes, map->position_bytes - map->tail_bytes) !=
               (ssize_t)map->tail_bytes ||
           memcmp(tail, map->tail, map->tail_bytes) != 0;
}

/* Returns whether there may be more. */
static bool read_lines(struct perf_map *map, int fd, char *buffer)
{
    ssize_t got_bytes = pread(fd, buffer, READ_BYTES, map->position_bytes);
    char *last = got_bytes > 0 ? memrchr(buffer, '\n', got_bytes) : NULL;

    if (!last && got_bytes < READ_BYTES)
        return false;
    size_t used_bytes = last ? last + 1 - buffer : READ_BYTES;

    map->tail_bytes = MIN(used_bytes, TAIL_BYTES);
    memcpy(map->tail, buffer + used_bytes - map->tail_bytes, map->tail_bytes);
    map->position_bytes += used_bytes;
    map->read_bytes += used_bytes;
    for (char *line = buffer, *end; last && line <= last; line = end + 1) {
        end = memchr(line, '\n', last + 1 - line);
        *end = '\0';
        if (line > buffer || !map->is_in_long_line)
            take_line(map, line);
    }
    map->is_in_long_line = !last;
    return true;
}

static bool has_room(struct perf_map *map, off_t file_bytes)
{
    if (map->pieces_bytes > map->taken_bytes) {
        if (!share_take_spare(map->share, map->pieces_bytes - map->taken_bytes))
            return false;
        map->taken_bytes = map->pieces_bytes;
    }
    return MAX(file_bytes - map->position_bytes, 0) <= PERF_MAP_MAX_BYTES - map->read_bytes;
}

void perf_map_read(struct perf_map *map, int fd)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&map->reading);
    g_autofree char *buffer = g_malloc(READ_BYTES);
    struct stat status;

    if (map->is_given_up || fstat(fd, &status) < 0)
        return;
    if (is_rewritten(map, fd))
        start_again(map);
    do
        map->is_given_up = !has_room(map, status.st_size);
    while (!map->is_given_up && read_lines(map, fd, buffer));
    if (map->is_given_up)
        start_again(map);
}

static char *name_at(struct perf_map *map, uint64_t address)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&map->lock);
    const struct piece *piece = piece_at(first_ending_after(map, address));
    g_autoptr(GString) name = piece && piece->start <= address ? g_string_new(piece->name) : NULL;

    return name ? demangle_printable(name) : NULL;
}

/* Without offsets, so that a function is the same in every process and when compiled again. */
const struct location *perf_map_locate(struct perf_map *map, uint64_t address)
{
    g_autofree char *name = name_at(map, address);
    struct location *location = name ? g_hash_table_lookup(map->locations, name) : NULL;

    if (location || !name || !share_take_spare(map->share, strlen(name) + OVERHEAD_BYTES))
        return location;
    location = location_new((struct location){ .build_id = "",
                                               .owner = map->share->owner,
                                               .function = name,
                                               .function_offset_bytes = -1,
                                               .offset_bytes = -1 });
    g_hash_table_insert(map->locations, g_steal_pointer(&name), location);
    return location;
}
