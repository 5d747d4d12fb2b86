/* Reads one agent's shared memory, which its program may overwrite at any moment. Times are
 * CLOCK_MONOTONIC_RAW, and thread ids are those that the program sees. Several collectors may
 * read one agent at once. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "model/loss.h"
#include "model/phase.h"

/* The straight line from the cycle counter to CLOCK_MONOTONIC_RAW, measured by the collector. */
struct agent_clock;

struct agent_clock *agent_clock_new(void);
/* Takes a new reading. Call it before each pass over the rings. */
void agent_clock_update(struct agent_clock *clock);
void agent_clock_free(struct agent_clock *clock);

struct agent_reader;

/* Checks and maps the memory, and tells the agent to log its transitions. It never blocks,
 * whatever fd is, and leaves fd open. The clock must outlive the reader. */
struct agent_reader *agent_reader_new(int fd, const struct agent_clock *clock, GError **error);
void agent_reader_free(struct agent_reader *reader);

/* From now on, each thread and path that it learns of takes one from *allowance, until the reader
 * is freed. With none left it learns no more, and counts a loss. */
void agent_reader_share_allowance(struct agent_reader *reader, uint32_t *allowance);

/* What the memory claims about itself: a random number, and when it was made. */
uint64_t agent_reader_id(const struct agent_reader *reader);
uint64_t agent_reader_created_ns(const struct agent_reader *reader);

/* Finds the phase that a thread was in at a recent time: NULL outside any, and for a thread that
 * never began one. Returns false if that is not on record. The reader owns the path. The
 * site, unless that is NULL, gets that of the innermost phase that has one. */
bool agent_reader_place(struct agent_reader *reader, uint32_t tid, uint64_t time_ns,
                        struct phase_path **path, uint64_t *site);

/* How far back the fastest ring that agent_reader_place() searched since the last call reached,
 * or would reach once full. UINT64_MAX if it searched none. */
uint64_t agent_reader_take_reach_ns(struct agent_reader *reader);

/* Ends the open phases of a thread that the kernel saw exit, if the agent did not. */
void agent_reader_thread_exited(struct agent_reader *reader, uint32_t tid, uint64_t time_ns);

struct agent_reading {
    GArray *totals;  /* struct phase_total, only those that grew; the reader owns the paths */
    GArray *cursors; /* struct phase_cursor, only those that moved */
    uint64_t losses[LOSS_KINDS];
    bool skips_wrapped; /* leaves all but the program's own phases to a later reading */
};

/* Each total costs the store two rows, and one program must leave it time for the others. */
#define AGENT_READING_TOTALS 16384

/* Adds to reading what happened since the last one. Open phases count up to now or, if it is not
 * 0, up to ended_ns, when the process exited or called exec. Until then, a reading that has
 * AGENT_READING_TOTALS leaves the remaining threads to the next. */
void agent_reader_read(struct agent_reader *reader, uint64_t ended_ns,
                       struct agent_reading *reading);

/* Before the first reading: leaves out what an earlier collector stored, given the latest of each
 * of its cursors. Cursors of other agents are ignored. */
void agent_reader_resume(struct agent_reader *reader, const struct phase_cursor *cursors,
                         size_t count);
