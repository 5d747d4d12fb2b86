/* A Kokkos Tools library: regions, sections, kernels, fences and deep copies become phases. */
#include <stddef.h>

#include "names.h"
#include "order.h"
#include "ranges.h"

/* Kokkos looks these up by name, and no header declares them. */
#pragma GCC diagnostic ignored "-Wmissing-prototypes"

#define SECTIONS 65536

struct space {
    char name[64];
};

static const char regions, kernels, copies;

static struct section {
    const char *_Atomic name; /* NULL while it is free */
    _Atomic uint64_t range;
} sections[SECTIONS];
static _Atomic uint32_t next_section;

/* By default Kokkos waits for the device around each kernel once a tool is loaded. */
RANGES_EXPORT void kokkosp_request_tool_settings(uint32_t count, bool *requires_global_fencing)
{
    *requires_global_fencing = false;
}

RANGES_EXPORT void kokkosp_push_profile_region(const char *name)
{
    ranges_push(&regions, name);
}

RANGES_EXPORT void kokkosp_pop_profile_region(void)
{
    ranges_pop(&regions);
}

static void begin_kernel(const char *name, uint32_t device, uint64_t *id)
{
    *id = ranges_start(&kernels, name);
}

static void end_kernel(uint64_t id)
{
    ranges_end(id);
}

#define SAME_AS(function) RANGES_EXPORT __attribute__((alias(#function))) __typeof__(function)

SAME_AS(begin_kernel) kokkosp_begin_parallel_for;
SAME_AS(begin_kernel) kokkosp_begin_parallel_reduce;
SAME_AS(begin_kernel) kokkosp_begin_parallel_scan;
SAME_AS(end_kernel) kokkosp_end_parallel_for;
SAME_AS(end_kernel) kokkosp_end_parallel_reduce;
SAME_AS(end_kernel) kokkosp_end_parallel_scan;
SAME_AS(end_kernel) kokkosp_end_fence;

/* Most fences are Kokkos's own, and their labels are sentences about its insides. */
RANGES_EXPORT void kokkosp_begin_fence(const char *label, uint32_t device, uint64_t *id)
{
    begin_kernel("Kokkos::fence", device, id);
}

RANGES_EXPORT void kokkosp_begin_deep_copy(struct space to_space, const char *to_label,
                                           const void *to, struct space from_space,
                                           const char *from_label, const void *from,
                                           uint64_t size_bytes)
{
    ranges_push(&copies, "Kokkos::deep_copy");
}

RANGES_EXPORT void kokkosp_end_deep_copy(void)
{
    ranges_pop(&copies);
}

RANGES_EXPORT void kokkosp_create_profile_section(const char *name, uint32_t *id)
{
    const char *kept = names_keep(name);

    for (int i = 0; kept && i < SECTIONS; i++) {
        const char *none = NULL;

        *id = order_add_shared(&next_section, 1) % SECTIONS;
        if (order_replace(&sections[*id].name, &none, kept))
            return;
    }
    *id = SECTIONS;
}

RANGES_EXPORT void kokkosp_stop_profile_section(uint32_t id)
{
    if (id < SECTIONS)
        ranges_end(order_take(&sections[id].range));
}

RANGES_EXPORT void kokkosp_start_profile_section(uint32_t id)
{
    kokkosp_stop_profile_section(id);
    if (id < SECTIONS)
        order_store(&sections[id].range, ranges_start(sections, order_observe(&sections[id].name)));
}

RANGES_EXPORT void kokkosp_destroy_profile_section(uint32_t id)
{
    kokkosp_stop_profile_section(id);
    if (id < SECTIONS)
        order_publish(&sections[id].name, NULL);
}
