/* Marks the phases of a program for phasor. Link with -lphasor, and see phasor_begin(3). */
#ifndef PHASOR_H
#define PHASOR_H

#include <stdint.h>

#if defined(__GNUC__) && __GNUC__ >= 6 && !defined(__clang__) && !defined(__NVCOMPILER) &&         \
    !defined(__INTEL_COMPILER)
#define PHASOR_API_ __attribute__((visibility("default"), nothrow, noplt))
#else
#define PHASOR_API_ __attribute__((visibility("default"), nothrow))
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* Begins a phase inside this thread's innermost one. The name is copied. */
PHASOR_API_ void phasor_begin(const char *name);

/* The same, for a phase about an object: a lock, a task, a step number. 0 is no object. */
PHASOR_API_ void phasor_begin_on(const char *name, uintptr_t object);

/* Ends this thread's innermost phase. */
PHASOR_API_ void phasor_end(void);

/* The rest is not to be used by name, except PHASOR_SCOPE. A call into a shared library costs more
 * than a disabled agent may, so the macros look at this flag first. */
extern __attribute__((visibility("default"))) volatile unsigned char phasor_disabled_;

#ifdef __cplusplus
}
#endif

static __inline__ void phasor_begin_if_enabled_(const char *name)
{
    if (!phasor_disabled_)
        phasor_begin(name);
}

static __inline__ void phasor_begin_on_if_enabled_(const char *name, uintptr_t object)
{
    if (!phasor_disabled_)
        phasor_begin_on(name, object);
}

static __inline__ void phasor_end_if_enabled_(void)
{
    if (!phasor_disabled_)
        phasor_end();
}

#define phasor_begin(...) phasor_begin_if_enabled_(__VA_ARGS__)
#define phasor_begin_on(...) phasor_begin_on_if_enabled_(__VA_ARGS__)
#define phasor_end() phasor_end_if_enabled_()

/* PHASOR_SCOPE("name"); is a phase that lasts until the end of the block. */
#define PHASOR_SCOPE(name) PHASOR_SCOPE_AS_(PHASOR_JOIN_(phasor_scope_, __COUNTER__), name)

#define PHASOR_JOIN_(a, b) PHASOR_PASTE_(a, b)
#define PHASOR_PASTE_(a, b) a##b

#ifdef __cplusplus

/* Its members are inlined even without optimisation, so that no program exports them. */
class phasor_scope_
{
  public:
    __attribute__((always_inline)) explicit phasor_scope_(const char *name)
    {
        phasor_begin(name);
    }
    __attribute__((always_inline)) ~phasor_scope_()
    {
        phasor_end();
    }

  private:
    phasor_scope_(const phasor_scope_ &);
    phasor_scope_ &operator=(const phasor_scope_ &);
};

#define PHASOR_SCOPE_AS_(variable, name) const phasor_scope_ variable((name))

#else

static __inline__ void phasor_scope_end_(const char *variable)
{
    (void)variable;
    phasor_end();
}

#define PHASOR_SCOPE_AS_(variable, name)                                                           \
    const char variable __attribute__((cleanup(phasor_scope_end_), unused)) =                      \
        (phasor_begin(name), 0)

#endif
#endif
