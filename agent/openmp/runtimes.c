/* Finds the runtime that a caller would have been bound to without the wrappers. A plug-in that
 * was loaded with RTLD_LOCAL may have its own, under any name, where RTLD_NEXT does not look. */
#include "runtimes.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>

#include "../interpose/module.h"
#include "regions.h"

#define MOST_RUNTIMES 64
#define CALLERS 8

/* Every runtime has the first. */
static const char probe[] = "GOMP_barrier", llvm_probe[] = "__kmpc_fork_call";

const struct runtime *_Atomic runtimes_first;
_Atomic bool runtimes_have_static_wrappers;
static const struct runtime *_Atomic known; /* a list, the latest first */
static const struct runtime *_Atomic global;
static _Atomic bool has_started;

static __thread struct {
    uint64_t generation;
    unsigned count;
    struct caller {
        struct module module;
        const struct runtime *runtime;
    } callers[CALLERS];
} self;

static bool is_runtime(const struct module *module, const void *unused)
{
    return !module_holds(module, probe) && module_function(module, probe, NULL);
}

static bool is_needed_runtime(const struct module *module, const void *caller)
{
    return is_runtime(module, NULL) && module_needs(caller, module);
}

static bool is_from_runtime(const char *name, const void *address)
{
    struct module module;

    return (strncmp(name, "GOMP_", 5) == 0 || strncmp(name, "omp_", 4) == 0 ||
            strncmp(name, "__kmpc_", 7) == 0) &&
           module_at(address, &module) && is_runtime(&module, NULL);
}

/* A failure must not show in the program's next dlerror(). */
static void *find_next(const char *name)
{
    void *function = dlsym(RTLD_NEXT, name);

    if (!function)
        dlerror();
    return function;
}

/* Without a module, its functions are the next ones in the global scope. */
static void fill(struct runtime *runtime, const struct module *module)
{
#define LOOK_UP(name) (module ? module_function(module, name, NULL) : find_next(name))
#define FILL(result, name, parameters) runtime->name = LOOK_UP(#name);
    RUNTIME_FUNCTIONS(FILL)
    runtime->is_llvm = LOOK_UP(llvm_probe);
}

static const struct runtime *runtime_in(const struct module *module)
{
    static struct runtime room[MOST_RUNTIMES];
    static _Atomic unsigned used;
    static __thread struct runtime spare;
    const struct runtime *found = order_observe(&known);

    /* An unloaded one may have left its address to another. */
    for (; found; found = found->next) {
        if (found->start == module->start &&
            (void *)found->GOMP_barrier == module_function(module, probe, NULL))
            return found;
    }
    unsigned index = order_add_shared(&used, 1);
    struct runtime *runtime = index < MOST_RUNTIMES ? &room[index] : &spare;

    fill(runtime, module);
    runtime->start = module->start;
    runtime->next = order_observe(&known);
    while (runtime != &spare && !order_replace(&known, &runtime->next, runtime))
        continue;
    return runtime;
}

/* A plug-in may have brought this library, and another plug-in may have another runtime. */
static bool is_in_global_scope(void)
{
    void *program = dlopen(NULL, RTLD_LAZY);
    bool is_global = program && dlsym(program, probe);

    if (!is_global)
        dlerror();
    return is_global;
}

/* Also called if another library's constructor comes first. */
__attribute__((constructor)) static void start(void)
{
    static struct runtime first;

    if (order_load(&has_started))
        return;
    order_store(&has_started, true);
    if (!find_next(probe) || !is_in_global_scope())
        return;
    fill(&first, NULL);
    /* With both loaded, GCC's own may be the one that takes its calls. Only it has OpenACC. */
    struct module module;
    if (module_at(first.GOMP_barrier, &module) && module_function(&module, "acc_init", NULL))
        first.is_llvm = false;
    order_publish(&runtimes_first, &first);
}

/* In the loader's order, after the best evidence: where the caller's other calls go. A team does
 * not call the loader, whose lock its starter holds if a constructor began the region. */
static const struct runtime *look_up(const struct module *caller)
{
    const void *import = module_find_import(caller, is_from_runtime);
    struct module module;

    /* A body that ends with a jump leaves the return address of whoever ran it. */
    if (module_holds(caller, probe))
        return NULL;
    if (is_runtime(caller, NULL))
        return runtime_in(caller);
    if (import && module_at(import, &module))
        return runtime_in(&module);
    if (!regions_is_inside())
        order_publish(&global, module_at(find_next(probe), &module) ? runtime_in(&module) : NULL);
    if (order_observe(&global))
        return order_observe(&global);
    return module_find(is_needed_runtime, caller, &module) ? runtime_in(&module) : NULL;
}

/* For a caller that shows none. It may have been jumped from, or have lost its runtime to
 * --as-needed because the wrappers define all that it uses. */
static const struct runtime *guess(void)
{
    struct module module;

    if (regions_runtime())
        return regions_runtime();
    if (module_find(is_runtime, NULL, &module) ||
        (dlopen("libgomp.so.1", RTLD_NOW | RTLD_GLOBAL) && module_find(is_runtime, NULL, &module)))
        return runtime_in(&module);
    return NULL;
}

static struct caller *add_caller(const void *code)
{
    struct caller *caller = &self.callers[self.count++ % CALLERS];
    struct module module = { .start = (uintptr_t)code, .end = (uintptr_t)code + 1 };
    int saved_errno = errno;

    start();
    module_at(code, &module);
    *caller = (struct caller){ module, order_observe(&runtimes_first) ?: look_up(&module) };
    errno = saved_errno;
    return caller;
}

const struct runtime *runtimes_find(const void *code, bool may_be_stale)
{
    uint64_t generation = may_be_stale ? self.generation : module_generation();
    struct caller *caller = NULL;

    if (generation != self.generation) {
        self.generation = generation;
        self.count = 0;
    }
    for (unsigned i = 0; i < self.count && i < CALLERS && !caller; i++)
        caller = module_holds(&self.callers[i].module, code) ? &self.callers[i] : NULL;
    return (caller ?: add_caller(code))->runtime ?: guess();
}
