#include "model/mapping.h"

#include <string.h>

struct mapping *mapping_new(const struct mapping_facts *facts, int64_t seen_ns)
{
    static gsize last_serial;
    size_t path_bytes = strlen(facts->path) + 1;
    struct mapping *mapping = g_malloc(sizeof *mapping + path_bytes);

    *mapping = (struct mapping){
        .references = 1,
        .serial = g_atomic_pointer_add(&last_serial, 1) + 1,
        .start = facts->start,
        .end = facts->end,
        .offset_bytes = facts->offset_bytes,
        .device = facts->device,
        .inode = facts->inode,
        .seen_ns = seen_ns,
    };
    memcpy(mapping->path, facts->path, path_bytes);
    return mapping;
}

struct mapping *mapping_inherit(const struct mapping *mapping, int64_t time_ns)
{
    struct mapping_facts facts = {
        .start = mapping->start,
        .end = mapping->end,
        .offset_bytes = mapping->offset_bytes,
        .device = mapping->device,
        .inode = mapping->inode,
        .path = mapping->path,
    };
    /* A file must be no newer than its mapping, and the writer of a perf map no younger. */
    bool is_file = mapping->inode && !mapping_is_named_memory(mapping);

    return mapping_new(&facts, is_file ? mapping->seen_ns : time_ns);
}

struct mapping *mapping_ref(struct mapping *mapping)
{
    if (mapping)
        g_atomic_int_inc(&mapping->references);
    return mapping;
}

void mapping_unref(struct mapping *mapping)
{
    if (!mapping || !g_atomic_int_dec_and_test(&mapping->references))
        return;
    if (mapping->release_binding)
        mapping->release_binding(mapping->binding);
    g_free(mapping);
}

bool mapping_is_named_memory(const struct mapping *mapping)
{
    return g_str_has_prefix(mapping->path, "/memfd:") || !strcmp(mapping->path, "/dev/zero") ||
           !strcmp(mapping->path, "/anon_hugepage");
}
