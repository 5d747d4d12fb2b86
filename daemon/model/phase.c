#include "model/phase.h"

#include <glib.h>
#include <string.h>

#include "model/hash.h"

struct phase_path *phase_path_new(struct phase_path *parent, const char *name,
                                  enum phase_origin origin)
{
    static gsize last_serial;
    g_autofree char *text = g_utf8_make_valid(name, -1);
    size_t size_bytes = strlen(text) + 1;
    struct phase_path *path = g_malloc(sizeof *path + size_bytes);

    path->references = 1;
    path->serial = g_atomic_pointer_add(&last_serial, 1) + 1;
    path->parent = phase_path_ref(parent);
    path->origin = origin;
    path->name_hash = hash_text(0, text);
    path->reported_hash = parent ? parent->reported_hash : 0;
    if (origin != PHASE_INFERRED)
        path->reported_hash = hash_mix(path->reported_hash, path->name_hash);
    memcpy(path->name, text, size_bytes);
    return path;
}

struct phase_path *phase_path_ref(struct phase_path *path)
{
    if (path)
        g_atomic_int_inc(&path->references);
    return path;
}

void phase_path_unref(struct phase_path *path)
{
    while (path && g_atomic_int_dec_and_test(&path->references)) {
        struct phase_path *parent = path->parent;

        g_free(path);
        path = parent;
    }
}

unsigned phase_path_family(const struct phase_path *path)
{
    static const struct {
        const char *prefix;
        enum phase_family family;
    } families[] = {
        { "MPI", FAMILY_MPI },    { "shmem", FAMILY_SHMEM },    { "omp_", FAMILY_OPENMP },
        { "lock_", FAMILY_LOCK }, { "cond_wait", FAMILY_LOCK }, { "barrier_wait", FAMILY_LOCK },
    };

    if (path && path->origin == PHASE_USER)
        return FAMILY_OWN;
    for (size_t i = 0; path && i < G_N_ELEMENTS(families); i++) {
        if (g_str_has_prefix(path->name, families[i].prefix))
            return families[i].family;
    }
    return 0;
}
