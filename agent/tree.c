/* Finds or adds the node for a phase in a thread's area. */
#include "tree.h"

#include "order.h"

#define UNNAMED "(unnamed)"
#define HASH_DIGITS 16

static uint64_t mix(uint64_t hash, uint64_t word)
{
    unsigned __int128 product = (unsigned __int128)(hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);

    return (uint64_t)(product >> 64) ^ (uint64_t)product;
}

static uint64_t hash_name(const char *name, size_t size_bytes)
{
    uint64_t hash = mix(0, size_bytes), word;

    for (; size_bytes >= sizeof word; name += sizeof word, size_bytes -= sizeof word) {
        memcpy(&word, name, sizeof word);
        hash = mix(hash, word);
    }
    for (word = 0; size_bytes > 0; size_bytes--)
        word = word << 8 | (uint8_t)*name++;
    return mix(hash, word);
}

/* The start of the name, "…" and a hash of all of it, which keeps different long names apart. */
static size_t shorten(const char *name, size_t size_bytes, char out[static LAYOUT_NAME_BYTES])
{
    static const char dots[] = "…";
    size_t kept_bytes = LAYOUT_NAME_BYTES - sizeof dots - HASH_DIGITS;
    uint64_t hash = hash_name(name, size_bytes);

    /* Cut between UTF-8 characters. */
    for (int i = 0; i < 3 && (name[kept_bytes] & 0xc0) == 0x80; i++)
        kept_bytes--;
    char *end = mempcpy(mempcpy(out, name, kept_bytes), dots, sizeof dots - 1);
    for (int i = 0; i < HASH_DIGITS; i++, hash <<= 4)
        *end++ = "0123456789abcdef"[hash >> 60];
    return end - out;
}

static bool take_from_process_limit(struct layout_header *header)
{
    uint32_t count = order_load(&header->node_count);

    while (count < LAYOUT_PROCESS_NODES) {
        if (order_replace(&header->node_count, &count, count + 1))
            return true;
    }
    return false;
}

static int refuse(enum layout_loss loss)
{
    return -(int)loss - 1;
}

static int find_or_add(struct layout_header *header, struct layout_area *area, uint32_t parent,
                       const char *name, size_t name_bytes, const struct layout_key *key)
{
    uint64_t hash = mix(hash_name(name, name_bytes), key->site);
    hash =
        mix(hash, (uint64_t)(uint32_t)key->peer << 32 | (uint32_t)key->size_class << 16 | parent);
    uint16_t *bucket = &area->buckets[hash % LAYOUT_BUCKETS];

    for (int index = *bucket; index != LAYOUT_ROOT; index = area->nodes[index].next_in_bucket) {
        const struct layout_node *node = &area->nodes[index];

        if (node->parent == parent && node->name_bytes == name_bytes &&
            memcmp(&node->key, key, sizeof *key) == 0 &&
            memcmp(area->names + node->name_offset, name, name_bytes) == 0)
            return index;
    }

    uint32_t index = order_load(&area->node_count);
    if (area->nodes[parent].depth == LAYOUT_DEPTH)
        return refuse(LAYOUT_LOSS_TOO_DEEP);
    if (index >= (key->peer < 0 ? LAYOUT_AREA_NODES : LAYOUT_AREA_PEER_NODES) ||
        name_bytes >= LAYOUT_AREA_NAME_BYTES - area->used_name_bytes ||
        !take_from_process_limit(header))
        return refuse(LAYOUT_LOSS_TOO_MANY);

    struct layout_node *node = &area->nodes[index];
    node->parent = parent;
    node->depth = area->nodes[parent].depth + 1;
    node->key = *key;
    node->name_offset = area->used_name_bytes;
    node->name_bytes = name_bytes;
    node->next_guess = index;
    node->next_in_bucket = *bucket;
    memcpy(area->names + node->name_offset, name, name_bytes);
    area->used_name_bytes += name_bytes + 1; /* the NUL is there already */
    *bucket = index;
    order_publish(&area->node_count, index + 1);
    return (int)index;
}

int agent_tree_child(struct layout_header *header, struct layout_area *area, uint32_t parent,
                     const char *name, const struct layout_key *key)
{
    char shortened[LAYOUT_NAME_BYTES];

    if (!name || !*name)
        name = UNNAMED;
    size_t name_bytes = strlen(name);
    if (name_bytes >= LAYOUT_NAME_BYTES) {
        name_bytes = shorten(name, name_bytes, shortened);
        name = shortened;
    }
    return find_or_add(header, area, parent, name, name_bytes, key);
}
