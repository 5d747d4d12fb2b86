/* The nodes and questions that the tests of the power model share. */
#pragma once

#include "replay.h"

enum {
    HOT,
    COOL
};

#define KINDS 4

struct task side_by_side(struct replay *replay, int cpu, int64_t now_ns);
struct replay_setup two_threads(void);
struct replay_setup four_kinds(struct task (*next_task)(struct replay *, int, int64_t), int seconds,
                               guint32 seed);
double of_kind(const struct replay *replay, const char *column, int kind);
char *basis_of(const struct replay *replay, uint32_t uid, const char *words);
double basis_figure(const struct replay *replay, const char *name);
