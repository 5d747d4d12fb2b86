/* The thread that names closed windows and writes them, so that the collector never waits for a
 * file or the disk. */
#pragma once

#include "store/writer.h"
#include "symbols/functions.h"
#include "symbols/sites.h"

struct scribe;

/* Takes over all three. */
struct scribe *scribe_new(struct writer *writer, struct functions *functions, struct sites *sites);

/* Takes the window, and never waits. With a backlog of minutes it counts it as lost instead. */
void scribe_add(struct scribe *scribe, struct window *window);

/* Takes the last window, writes all that is left, and closes the store. */
bool scribe_finish(struct scribe *scribe, struct window *window, GError **error);

struct scribe_state {
    int64_t size_bytes;
    int backlog_windows;
    char *failure; /* of the latest write, or NULL; the caller frees it */
};

/* Any thread may ask. */
struct scribe_state scribe_state(struct scribe *scribe);
