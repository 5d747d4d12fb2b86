/* A perf event, by the fields that select it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct event_spec {
    char name[128]; /* its column in answers */
    uint32_t type;
    uint64_t config, config1, config2;
    bool exclude_user, exclude_kernel;
    double busy_hz; /* about how often it happens on a busy CPU, or 0 if that is not known */
};
