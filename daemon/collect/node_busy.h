/* How long each CPU has been busy, by /proc/stat. */
#pragma once

#include <glib.h>
#include <stdint.h>

struct node_busy;

struct node_busy *node_busy_new(void);
void node_busy_free(struct node_busy *busy);

void node_busy_read(struct node_busy *busy);
/* The same, unless it has just been done: on a large node it takes long. */
void node_busy_update(struct node_busy *busy);
/* Takes the file's text as it was at that time. */
void node_busy_parse(struct node_busy *busy, const char *text, uint64_t time_ns);

/* The sum for those CPUs (uint16_t), or with NULL for all, since the first reading. It never
 * falls, and is off by at most a clock tick for each CPU. */
int64_t node_busy_ns(const struct node_busy *busy, const GArray *cpus);
