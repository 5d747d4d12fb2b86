#include "collect/address_space.h"

#include "model/each.h"
#include "model/search.h"

/* The kernel reports no unmapping, so a program that keeps making code could grow it for ever. */
#define PIECES_MAX 16384

/* What is still visible of a mapping. */
struct piece {
    uint64_t start, end;
    struct mapping *mapping;
};

struct address_space {
    unsigned references;
    uint64_t serial;
    GArray *pieces; /* in order, and apart */
};

struct address_space *address_space_ref(struct address_space *space)
{
    if (space)
        space->references++;
    return space;
}

void address_space_unref(struct address_space *space)
{
    if (!space || --space->references)
        return;
    g_array_unref(space->pieces);
    g_free(space);
}

static void piece_clear(void *piece)
{
    mapping_unref(((struct piece *)piece)->mapping);
}

/* For a change. */
static struct address_space *unshared(struct address_space *space)
{
    static uint64_t last_serial;

    if (space && space->references == 1) {
        space->serial = ++last_serial;
        return space;
    }
    struct address_space *copy = g_new(struct address_space, 1);

    copy->references = 1;
    copy->serial = ++last_serial;
    copy->pieces = g_array_sized_new(FALSE, FALSE, sizeof(struct piece), 8);
    g_array_set_clear_func(copy->pieces, piece_clear);
    if (space) {
        g_array_append_vals(copy->pieces, space->pieces->data, space->pieces->len);
        EACH (struct piece, piece, copy->pieces)
            mapping_ref(piece->mapping);
        address_space_unref(space);
    }
    return copy;
}

static struct piece *piece_at(const GArray *pieces, guint index)
{
    return &g_array_index(pieces, struct piece, index);
}

static guint first_ending_after(const GArray *pieces, uint64_t address)
{
    return SEARCH_FIRST(i, pieces->len, piece_at(pieces, i)->end > address);
}

/* Makes address the edge of a piece, if it lies inside one. Returns the first piece from there. */
static guint cut_at(GArray *pieces, uint64_t address)
{
    guint index = first_ending_after(pieces, address);

    if (index == pieces->len || piece_at(pieces, index)->start >= address)
        return index;
    struct piece rest = *piece_at(pieces, index);

    rest.start = piece_at(pieces, index)->end = address;
    mapping_ref(rest.mapping);
    g_array_insert_val(pieces, index + 1, rest);
    return index + 1;
}

void address_space_add(struct address_space **space, struct mapping *mapping)
{
    *space = unshared(*space);
    GArray *pieces = (*space)->pieces;
    bool has_room = pieces->len < PIECES_MAX;
    struct piece piece = { mapping->start, mapping->end, mapping };
    guint first = has_room ? cut_at(pieces, piece.start) : first_ending_after(pieces, piece.start);
    guint last = has_room ? cut_at(pieces, piece.end) : first;

    while (last < pieces->len && piece_at(pieces, last)->start < piece.end)
        last++;
    if (last > first)
        g_array_remove_range(pieces, first, last - first);
    if (has_room || last > first)
        g_array_insert_val(pieces, first, piece);
    else
        mapping_unref(mapping);
}

void address_space_part(struct address_space **space, int64_t time_ns)
{
    if (!*space)
        return;
    *space = unshared(*space);
    EACH (struct piece, piece, (*space)->pieces) {
        struct mapping *shared = piece->mapping;

        if (g_atomic_int_get(&shared->is_found))
            continue;
        piece->mapping = mapping_inherit(shared, time_ns);
        mapping_unref(shared);
    }
}

struct mapping *address_space_find(const struct address_space *space, uint64_t address)
{
    if (!space)
        return NULL;
    guint index = first_ending_after(space->pieces, address);

    if (index == space->pieces->len || piece_at(space->pieces, index)->start > address)
        return NULL;
    return piece_at(space->pieces, index)->mapping;
}

struct mapping *address_space_next(const struct address_space *space, uint64_t *address,
                                   uint64_t end)
{
    if (!space || *address >= end)
        return NULL;
    guint index = first_ending_after(space->pieces, *address);

    if (index == space->pieces->len || piece_at(space->pieces, index)->start >= end)
        return NULL;
    *address = MIN(piece_at(space->pieces, index)->end, end);
    return piece_at(space->pieces, index)->mapping;
}

uint64_t address_space_serial(const struct address_space *space)
{
    return space ? space->serial : 0;
}
