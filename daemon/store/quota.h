/* Limits the detail that one job may add to the store in an hour, so that it cannot push out
 * everyone's history. What is over the limit keeps its amounts, and loses its thread or its name.
 */
#pragma once

#include "model/window.h"

/* 128 ranks with 256 phases each. */
#define QUOTA_PER_HOUR 32768
/* 128 ranks that each have 1,024 peers. */
#define QUOTA_PEERS 4
/* Stands for the phases that were refused, inside the innermost one that was not. */
#define QUOTA_OTHER_PHASE "[other]"

struct quota;

/* A job may have `limit` paths over all its processes, and as many over all its threads. It may
 * have as many totals with a size, and with just a site, both with a peer and without; and
 * QUOTA_PEERS times as many with just a peer. */
struct quota *quota_new(unsigned limit);
void quota_free(struct quota *quota);

/* Rewrites the window's rows that are over the limit, and counts them among its losses. It must see
 * every window once, in order. */
void quota_apply(struct quota *quota, struct window *window);
