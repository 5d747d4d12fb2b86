/* Decides which of the meters that the sources offer are read. One thread uses it at a time. */
#pragma once

#include "collect/meter_source.h"

struct meter_search {
    struct meter_site *site;
    GPtrArray *admitted; /* struct meter *, each with its domain filled in */
    GPtrArray *opened;   /* those that wait to be admitted */
    GPtrArray *refused;  /* the first of each name that could not be opened */
};

void meter_search_init(struct meter_search *search, struct meter_site *site);
void meter_search_clear(struct meter_search *search);

/* Drops the offers for meters that are read already. */
void meter_search_sift(const struct meter_search *search, GPtrArray *offers);
/* Tries to open each. It may block, and any thread may call it. */
void meter_search_open(struct meter_site *site, GPtrArray *offers);
/* Takes the offers out of the array. */
void meter_search_add(struct meter_search *search, GPtrArray *offers);
/* Appends the opened ones to `admitted`, each meter once. */
void meter_search_admit(struct meter_search *search);

/* Whether a daemon, with its rights, may have more to offer. */
bool meter_search_is_wanting(const struct meter_search *search);

/* The sources and their domains or, with none, why. */
char *meter_search_describe(const struct meter_search *search);

/* Starts a search and does all of it, for those who can wait. */
void meter_search_all(struct meter_search *search, struct meter_site *site);
/* Reads a meter once, and says for a person what it shows and covers, or why it does not work. */
bool meter_search_try(struct meter *meter, char **detail);
