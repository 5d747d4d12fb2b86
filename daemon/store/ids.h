/* The ids of the rows that windows refer to by value. Each is added if it is missing. */
#pragma once

#include "model/window.h"
#include "store/statements.h"

struct ids;

struct ids *ids_new(struct statements *statements);
void ids_free(struct ids *ids);

/* Drops the cache, as is needed when rows have been rolled back or deleted. */
void ids_forget(struct ids *ids);

int64_t ids_node(struct ids *ids, const char *name);
int64_t ids_event(struct ids *ids, const char *name);
int64_t ids_domain(struct ids *ids, int64_t node, const struct energy_row *row);
int64_t ids_series(struct ids *ids, const struct series_key *key);

struct location_ids {
    int64_t location, function; /* 0 if the frame has no mapping */
    bool is_new;                /* the location's row has just been added */
};

/* Of the frame's own location, and not of those that it is inlined in. */
struct location_ids ids_location(struct ids *ids, const struct frame *frame, bool is_leaf);
/* 0 for NULL. The site is kept for as long as the hour of time_s is. */
int64_t ids_site(struct ids *ids, const struct site *site, int64_t time_s);
/* A location that says no more than the frame's function. */
struct location_ids ids_whole_function(struct ids *ids, const struct frame *frame);
