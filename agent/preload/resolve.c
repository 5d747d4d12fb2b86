/* Finds where a stub must jump, and remembers it. */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "order.h"
#include "runtimes.h"

/* Plug-ins that were loaded with RTLD_LOCAL may each have their own library, such as a real MPI and
 * a serial stand-in, so there the target depends on the caller. */
struct binding {
    struct binding *next;
    uintptr_t start, end; /* of the calling object */
    void *target;
};

/* stubs.S has one for each function. */
struct slot {
    void *_Atomic target; /* for every caller */
    struct binding *_Atomic bindings;
};

void *preload_resolve(struct slot *slot, const char *name, const void *caller);

/* For a weak reference that start.c came too late for. */
static int say_no(int *flag)
{
    *flag = 0;
    return 0;
}

static int fail(void)
{
    return -1;
}

static void *stand_in(const char *name)
{
    bool is_question = strcasestr(name, "_initialized") || strcasestr(name, "_finalized");

    return is_question ? (void *)say_no : (void *)fail;
}

static void remember(struct slot *slot, const struct object *from, const void *caller, void *target)
{
    struct binding *binding = malloc(sizeof *binding);

    if (!binding)
        return;
    *binding =
        (struct binding){ order_load(&slot->bindings), from ? from->start : (uintptr_t)caller,
                          from ? from->end : (uintptr_t)caller + 1, target };
    while (!order_replace(&slot->bindings, &binding->next, binding))
        continue;
}

static void *bind_locally(const struct objects *objects, struct slot *slot, const char *name,
                          const void *caller)
{
    const struct object *from = objects_at(objects, caller), *scope = from;
    void *function = object_find(scope, name);

    /* After a tail call, the return address is in the caller's caller. */
    for (size_t i = 0; i < objects->count && !function; i++) {
        scope = &objects->items[i];
        function = object_find(scope, name);
    }
    if (!function)
        return stand_in(name);
    void *target = runtimes_route(objects, scope, name, function);

    object_pin(objects_at(objects, function));
    remember(slot, from, caller, target);
    return target;
}

__attribute__((noinline)) static void *bind(struct slot *slot, const char *name, const void *caller)
{
    int saved_errno = errno, cancel_state;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    struct objects objects = objects_hold();
    void *function = dlsym(RTLD_NEXT, name), *target;

    if (function) {
        object_pin(objects_at(&objects, function));
        target = runtimes_route(&objects, NULL, name, function);
        order_publish(&slot->target, target);
    } else {
        target = bind_locally(&objects, slot, name, caller);
    }
    objects_release(&objects);
    dlerror();
    pthread_setcancelstate(cancel_state, NULL);
    errno = saved_errno;
    return target;
}

void *preload_resolve(struct slot *slot, const char *name, const void *caller)
{
    for (struct binding *known = order_observe(&slot->bindings); known; known = known->next) {
        if ((uintptr_t)caller >= known->start && (uintptr_t)caller < known->end)
            return known->target;
    }
    return bind(slot, name, caller);
}
