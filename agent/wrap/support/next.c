/* Finds what stands behind a shared library of wrappers, and what stands before it. */
#include <dlfcn.h>
#include <errno.h>

#include "wrap.h"

/* The preloaded library sets this: it loads the wrappers outside the loader's search order. */
__attribute__((visibility("protected"))) void *(*phasor_wrapper_next)(const char *name);

void *wrap_find(wrap_slot *slot, const char *symbol)
{
    int saved_errno = errno;
    void *real = phasor_wrapper_next ? phasor_wrapper_next(symbol) : dlsym(RTLD_NEXT, symbol);

    order_store(slot, real);
    errno = saved_errno;
    return real;
}

static const void *first_to_define(const char *symbol)
{
    Dl_info found;

    return dladdr(dlsym(RTLD_DEFAULT, symbol), &found) ? found.dli_fbase : 0;
}

enum wrap_owner wrap_find_owner(_Atomic enum wrap_owner *owner, const char *symbol)
{
    int saved_errno = errno;
    enum wrap_owner found =
        first_to_define(symbol + 1) == first_to_define(symbol) ? WRAP_OURS : WRAP_TAKEN;

    order_store(owner, found);
    errno = saved_errno;
    return found;
}
