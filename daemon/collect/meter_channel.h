/* Reads one meter again and again, as a chore of a crew, into its ledger. */
#pragma once

#include "collect/crew.h"
#include "collect/ledger.h"
#include "collect/node_busy.h"

/* What a node's channels share. The crew's lock guards the rest, and is never held across a wait.
 */
struct meter_room {
    struct meter_site site;
    struct crew crew;
    bool is_run, is_paused;
    struct node_busy *busy;    /* or NULL */
    uint64_t start_ns, end_ns; /* of the measuring, or 0 */
};

struct meter_channel {
    struct chore chore;
    struct meter_room *room;
    struct meter *meter;
    struct ledger ledger;
    uint64_t asked_ns; /* of the read in progress, or 0 */
    bool is_asked;     /* once at least */
    bool is_let_go;
};

/* These are called with the lock held. */
struct meter_channel *meter_channel_start(struct meter_room *room, struct meter *meter);
/* Makes a gap of the time that a hanging read has taken so far. */
void meter_channel_check(struct meter_channel *channel, uint64_t now_ns);
/* After the room's end: whether a step up to it may still come. */
bool meter_channel_is_worth_waiting(const struct meter_channel *channel, uint64_t now_ns);
/* Makes a gap of what is missing up to the room's end. */
void meter_channel_end(struct meter_channel *channel, uint64_t now_ns);

/* When the next beat of that period is due. Whatever has one period takes one wake-up. */
gint64 meter_next_beat_us(int64_t period_ns, int64_t least_ns);

static inline bool meter_room_lets_go(const struct meter_room *room,
                                      const struct meter_source *source)
{
    return room->is_paused && source->holds_devices;
}
