/* Decides what a call of an MPI or OpenSHMEM function leads to: wrappers that fit, or the function
 * that the program would have called without preloading. */
#include "runtimes.h"

#include <dlfcn.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "manifests.h"
#include "order.h"
#include "phasor_runtime.h"

#define NEXT_VARIABLE "phasor_wrapper_next"

typedef void *next_function(const char *name);

static next_function next_in_mpi, next_in_shmem;

/* A process has wrappers for at most one runtime of each kind: the first that it calls. */
static struct kind {
    const char *name;
    /* A runtime is the object that defines the first of these that there is. Profiling libraries
     * and serial stand-ins for MPI have no PMPI_Init. */
    const char *markers[2];
    const char *tool_prefix; /* of what a profiling library imports */
    enum phasor_notice notice;
    next_function *next;

    void *_Atomic marker; /* in the runtime */
    void *_Atomic wrappers;
    _Atomic bool has_none, is_reported;
} mpi = { "mpi", { "PMPI_Init" }, "pmpi_", PHASOR_UNWRAPPED_MPI, next_in_mpi }, shmem = {
    "shmem", { "pshmem_init", "shmem_init" }, "pshmem_", PHASOR_UNWRAPPED_SHMEM, next_in_shmem
};

static struct kind *kind_of(const char *function_name)
{
    /* Extensions begin with MPIX_ or OMPI_, and OpenSHMEM's old names with almost anything. */
    return strcasestr(function_name, "mpi") && !strcasestr(function_name, "shmem") ? &mpi : &shmem;
}

static void *find_marker(const struct kind *kind, const struct object *scope)
{
    void *marker = NULL;

    for (size_t i = 0; i < 2 && kind->markers[i] && !marker; i++)
        marker = dlsym(RTLD_NEXT, kind->markers[i]) ?: object_find(scope, kind->markers[i]);
    return marker;
}

static bool is_wrappers(const struct object *object)
{
    return fnmatch("libphasor-*", object_file_name(object), 0) == 0;
}

/* dlsym(RTLD_NEXT) does not see a runtime that was loaded with RTLD_LOCAL. */
static void *next_in(struct kind *kind, const char *name)
{
    int saved_errno = errno;
    void *function = dlsym(RTLD_NEXT, name);
    struct objects objects = function ? (struct objects){ NULL } : objects_hold();

    for (size_t i = 0; i < objects.count && !function; i++) {
        const struct object *scope = &objects.items[i];

        if (!is_wrappers(scope) && find_marker(kind, scope) == order_load(&kind->marker))
            function = object_find(scope, name);
    }
    object_pin(objects_at(&objects, function));
    objects_release(&objects);
    dlerror();
    errno = saved_errno;
    return function;
}

static void *next_in_mpi(const char *name)
{
    return next_in(&mpi, name);
}

static void *next_in_shmem(const char *name)
{
    return next_in(&shmem, name);
}

static void explain(const struct object *runtime, const char *verdict, const char *detail)
{
    if (getenv("PHASOR_EXPLAIN"))
        dprintf(STDERR_FILENO, "phasor: %s (pid %d): %s %s%s\n", program_invocation_short_name,
                getpid(), runtime->path, verdict, detail);
}

static void notify(const struct objects *objects, enum phasor_notice notice)
{
    void (*tell)(enum phasor_notice) = NULL;

    /* The agent is beside the preloaded library of phasor's own prefix. */
    for (size_t i = 0; i < objects->count && !tell; i++) {
        const struct object *object = &objects->items[i];
        char *path;

        if (!is_wrappers(object) ||
            asprintf(&path, "%.*slibphasor.so.1", (int)(object_file_name(object) - object->path),
                     object->path) < 0)
            continue;
        void *agent = dlopen(path, RTLD_NOW);

        tell = agent ? dlsym(agent, "phasor_notify") : NULL;
        free(path);
    }
    if (tell)
        tell(notice);
}

static void *give_up(const struct objects *objects, struct kind *kind, const struct object *runtime,
                     const char *reason)
{
    bool was_reported = false;

    if (order_replace(&kind->is_reported, &was_reported, true)) {
        explain(runtime, "runs unwrapped: ", reason);
        notify(objects, kind->notice);
    }
    return NULL;
}

/* Threads that race here all load the same library. */
static void *load_wrappers(const struct objects *objects, struct kind *kind,
                           const struct object *runtime)
{
    char path[PATH_MAX];

    if (!manifests_choose(objects, kind->name, runtime, path))
        return give_up(objects, kind, runtime, "no installed wrappers fit it");
    void *wrappers = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    next_function **next = wrappers ? dlsym(wrappers, NEXT_VARIABLE) : NULL;

    if (!next)
        return give_up(objects, kind, runtime, dlerror());
    *next = kind->next;
    explain(runtime, "is wrapped by ", path);
    return wrappers;
}

static void *wrappers_for(const struct objects *objects, struct kind *kind, void *marker)
{
    const struct object *runtime = objects_at(objects, marker);
    void *first = NULL, *wrappers = order_observe(&kind->wrappers);

    if (!order_replace(&kind->marker, &first, marker) && first != marker)
        return give_up(objects, kind, runtime, "it is the process's second runtime of its kind");
    if (wrappers || order_load(&kind->has_none))
        return wrappers;
    object_pin(runtime);
    wrappers = load_wrappers(objects, kind, runtime);
    if (wrappers)
        order_publish(&kind->wrappers, wrappers);
    else
        order_store(&kind->has_none, true);
    return wrappers;
}

static bool is_of_kind(const char *function_name, const void *kind)
{
    return kind_of(function_name) == kind;
}

/* Wrappers from the link line come before their runtime, and those loaded here after it.
 * They define PMPI_Init too, and so may have been taken for the runtime. */
static bool has_linked_wrappers(const struct objects *objects, const struct kind *kind,
                                const struct object *runtime)
{
    for (const struct object *object = objects->items; object <= runtime; object++) {
        if (is_wrappers(object) && object_defines(object, kind == &mpi ? "MPI_Init" : "shmem_init"))
            return true;
        if (object_has_note(object, is_of_kind, kind))
            return true;
    }
    return false;
}

/* Whether the object is the runtime, its Fortran part or a profiling library, and so no stand-in
 * with handles of its own. */
static bool leads_to_runtime(const struct kind *kind, const struct object *object,
                             const struct object *runtime)
{
    return object == runtime || object_imports(object, kind->tool_prefix) ||
           object_imports(object, "dlsym") || object_find(object, kind->markers[0]);
}

void *runtimes_route(const struct objects *objects, const struct object *scope, const char *name,
                     void *function)
{
    struct kind *kind = kind_of(name);
    void *marker = find_marker(kind, scope);
    const struct object *runtime = objects_at(objects, marker);
    const struct object *definer = objects_at(objects, function);

    if (!runtime || !definer || has_linked_wrappers(objects, kind, runtime) ||
        !leads_to_runtime(kind, definer, runtime))
        return function;
    void *wrappers = wrappers_for(objects, kind, marker);
    void *wrapper = wrappers ? dlsym(wrappers, name) : NULL;
    const struct object *holder = objects_at(objects, wrapper);

    /* dlsym() goes on to the runtime for a function that these wrappers lack. Wrappers that were
     * loaded just now are not among the objects. */
    if (!wrapper || (holder && !is_wrappers(holder)) || kind->next(name) != function)
        return function;
    return wrapper;
}
