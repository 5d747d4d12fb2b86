/* The pauses that are in force. They end by themselves, and outlast a restart but not a reboot.
 * Any thread may call these. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#define PAUSE_DEFAULT_HOURS 1
#define PAUSE_MAX_DAYS 30
#define PAUSE_NAME_MAX_BYTES 64
#define PAUSES_PER_USER_MAX 1024

/* Each includes the one before. */
enum pause_reach {
    PAUSE_NOTHING,
    PAUSE_COUNTERS,
    PAUSE_GPUS,
};

/* Known by its first three fields. */
struct pause {
    uint32_t uid;
    uint32_t pid; /* it ends with this process, unless 0 */
    char name[PAUSE_NAME_MAX_BYTES + 1];
    enum pause_reach reach;
    int64_t until_s; /* since the Unix epoch */
};

/* Lets go of that much and takes the rest back. Returns false if something is still held. */
typedef bool pauses_enforcer(void *data, enum pause_reach reach, GError **error);

struct pauses;

/* Reads those of this boot from the file, which it keeps up to date. */
struct pauses *pauses_new(const char *path, const char *boot_id);
enum pause_reach pauses_reach(struct pauses *pauses);
/* Comes before any change. */
void pauses_start(struct pauses *pauses, pauses_enforcer *enforce, void *data);
void pauses_free(struct pauses *pauses);

/* Replaces the same one. Once it returns true, the pause is enforced. */
bool pauses_add(struct pauses *pauses, const struct pause *pause, GError **error);
/* Ends that user's of that name which no process holds, or with NULL all of everyone's. Returns how
 * many. */
unsigned pauses_end(struct pauses *pauses, const struct pause *like);

/* { paused, gpus_released, pauses }, which lists that user's unless is_administrator. */
json_t *pauses_describe(struct pauses *pauses, uint32_t uid, bool is_administrator);
