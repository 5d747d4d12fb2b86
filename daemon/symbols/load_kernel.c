/* Reads kallsyms, whose symbols have no sizes: each ends where the next begins. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "model/error.h"
#include "symbols/loaded.h"

#define READ_BYTES (64 << 10)
#define KALLSYMS_MAX_BYTES (256 << 20)
/* A longer way to the next symbol is a gap, which generated code or a later module may fill. */
#define FUNCTION_MAX_BYTES (128 << 10)
#define PAGE_BYTES 4096

struct listing {
    GArray *candidates;
    GStringChunk *names;
    uint64_t first, last; /* of the kernel's own functions */
    bool is_hidden;
};

/* Data, the ends of the text sections, the padding before each function and Arm's $x marks. */
static bool is_only_a_boundary(char type, const char *name)
{
    return (g_ascii_tolower(type) != 't' && g_ascii_tolower(type) != 'w') || *name == '$' ||
           (*name == '_' && (!strncmp(name, "__pfx_", 6) || !strcmp(name, "_etext") ||
                             !strcmp(name, "_einittext")));
}

/* ADDRESS TYPE NAME, then perhaps a tab and [MODULE]. */
static void take_line(struct listing *listing, char *line)
{
    uint64_t address = 0;

    for (; g_ascii_isxdigit(*line); line++)
        address = address << 4 | ((*line & 0xf) + (*line > '9' ? 9 : 0));
    if (line[0] != ' ' || !line[1] || line[2] != ' ')
        return;
    /* Per-CPU variables may really be at 0. */
    listing->is_hidden |= !address && line[1] == 'T';
    if (!address)
        return;
    char type = line[1], *name = line + 3, *end = strchrnul(name, '\t');
    bool is_module = *end;

    /* These come and go, and a later one would get the name of the one that had its place. */
    bool is_passing = !strcmp(end, "\t[bpf]");

    *end = '\0';
    if (is_passing || is_only_a_boundary(type, name)) {
        table_propose(listing->candidates, address, 0, "", TABLE_LOCAL);
        return;
    }
    if (!is_module) {
        listing->first = MIN(listing->first, address);
        listing->last = MAX(listing->last, address);
    }
    table_propose(listing->candidates, address, 0,
                  g_string_chunk_insert_len(listing->names, name, end - name),
                  type == 'T'   ? TABLE_GLOBAL
                  : type == 't' ? TABLE_LOCAL
                                : TABLE_WEAK);
}

static bool read_lines(int fd, struct listing *listing, GError **error)
{
    g_autofree char *buffer = g_malloc(READ_BYTES);
    size_t held_bytes = 0;

    for (off_t done_bytes = 0; done_bytes < KALLSYMS_MAX_BYTES && !listing->is_hidden;) {
        ssize_t got_bytes =
            TEMP_FAILURE_RETRY(pread(fd, buffer + held_bytes, READ_BYTES - held_bytes, done_bytes));

        if (got_bytes < 0)
            return error_set_errno(error, "reading /proc/kallsyms");
        if (!got_bytes)
            break;
        done_bytes += got_bytes;
        char *line = buffer, *end = buffer + held_bytes + got_bytes;

        for (char *newline; (newline = memchr(line, '\n', end - line)); line = newline + 1) {
            *newline = '\0';
            take_line(listing, line);
        }
        held_bytes = end - line;
        memmove(buffer, line, held_bytes);
    }
    return true;
}

static void measure(GArray *candidates)
{
    struct table_candidate *all = (void *)candidates->data;
    uint64_t next = 0;

    table_sort(candidates);
    for (guint i = candidates->len; i--;) {
        if (i + 1 < candidates->len && all[i + 1].start != all[i].start)
            next = all[i + 1].start;
        bool has_neighbour = next && next - all[i].start <= FUNCTION_MAX_BYTES;

        /* A module's code fills whole pages, so the rest of this one is nobody else's. */
        all[i].size_bytes =
            has_neighbour ? next - all[i].start : PAGE_BYTES - all[i].start % PAGE_BYTES;
    }
}

static bool read_names(int fd, struct kernel_names *found, GError **error)
{
    g_autoptr(GArray) candidates = g_array_new(false, false, sizeof(struct table_candidate));
    g_autoptr(GStringChunk) names = g_string_chunk_new(READ_BYTES);
    struct listing listing = { candidates, names, .first = UINT64_MAX };

    if (!read_lines(fd, &listing, error))
        return false;
    if (!listing.last) {
        error_set(error, ERROR_DENIED,
                  listing.is_hidden
                      ? "/proc/kallsyms hides the kernel's addresses: root sees them unless "
                        "kernel.kptr_restrict is 2, and others after `sysctl "
                        "kernel.kptr_restrict=0 kernel.perf_event_paranoid=1`"
                      : "/proc/kallsyms is empty, as some containers make it");
        return false;
    }
    measure(candidates);
    *found = (struct kernel_names){ .first = listing.first, .last = listing.last };
    table_build(&found->table, candidates);
    return true;
}

struct image *image_load_kernel(int fd, const char *cache_folder, GError **error)
{
    g_autofree char *key = cache_folder ? kernel_cache_key() : NULL;
    struct kernel_names names;

    if (key && kernel_cache_read(cache_folder, key, &names))
        return image_new_kernel(&names);
    if (!read_names(fd, &names, error))
        return NULL;
    if (key)
        kernel_cache_write(cache_folder, key, &names);
    return image_new_kernel(&names);
}
