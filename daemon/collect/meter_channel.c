#include "collect/meter_channel.h"

#include <errno.h>

#include "collect/clocks.h"
#include "model/each.h"

/* So that the readings are in when the window closes, even if every CPU is busy. */
#define LEAD_NS (15 * NS_PER_MS)
#define RUN_PERIOD_NS (10 * NS_PER_MS)
#define RUN_PERIOD_MAX_NS (250 * NS_PER_MS)
#define SOON_NS (2 * NS_PER_MS)
/* For a meter that does not say how often it updates. */
#define UPDATE_PATIENCE_NS (150 * NS_PER_MS)
/* Less than this at the very end is the meter's last update, which never came. */
#define TAIL_NS (50 * NS_PER_MS)

static gint64 in_us(int64_t wait_ns)
{
    return g_get_monotonic_time() + wait_ns / NS_PER_US + 1;
}

gint64 meter_next_beat_us(int64_t period_ns, int64_t least_ns)
{
    int64_t now_ns = clock_read_ns(CLOCK_REALTIME) + LEAD_NS;

    return in_us(round_up(now_ns + least_ns + NS_PER_MS, period_ns) - now_ns);
}

/* The daemon reads on the same beat. If it is late, it is asked ever more seldom. */
static gint64 choose_borrowing_us(const struct ledger *ledger, uint64_t now_ns)
{
    uint64_t since_ns = (clock_read_ns(CLOCK_REALTIME) + LEAD_NS) % NS_PER_S;
    gint64 beat_us = meter_next_beat_us(NS_PER_S, 0) + 2 * SOON_NS / NS_PER_US;

    if (ledger->has_base && ledger->base.time_ns + since_ns + SOON_NS < now_ns)
        return MIN(beat_us, in_us(since_ns + RUN_PERIOD_NS));
    return beat_us;
}

static gint64 choose_due_us(const struct meter_channel *channel, uint64_t now_ns, uint64_t took_ns)
{
    const struct meter_room *room = channel->room;
    const struct ledger *ledger = &channel->ledger;
    const struct meter *meter = channel->meter;

    if (room->end_ns && ledger->until_ns >= room->end_ns)
        return CHORE_NEVER;
    if (ledger_wants_retry(ledger, now_ns))
        return in_us(now_ns - ledger->failing_ns + SOON_NS);
    if (meter->source == &borrowed_source)
        return choose_borrowing_us(ledger, now_ns);
    if (room->end_ns)
        return in_us(SOON_NS);
    if (!room->is_run)
        return meter_next_beat_us(NS_PER_S, 0);
    if (meter->failure)
        return meter_next_beat_us(RUN_PERIOD_MAX_NS, 0);
    /* A meter may be slow because it works hard. */
    return meter_next_beat_us((meter->update_ns > 2 * RUN_PERIOD_NS ? 2 : 1) * RUN_PERIOD_NS,
                              MIN(4 * took_ns, RUN_PERIOD_MAX_NS));
}

static void close_meter(struct meter *meter, int failure)
{
    if (!meter->failure)
        meter->source->close(meter);
    meter->failure = failure;
}

static bool is_gone(int failure)
{
    return failure == ENOENT || failure == ENODEV;
}

/* Directories are numbered as they come, so a meter may come back in another, and leave its own to
 * another meter. */
static bool find_again(struct meter *meter, struct meter_site *site)
{
    g_autoptr(GPtrArray) offers = meter_source_find(meter->source, site);

    EACH_POINTER (struct meter, offer, offers) {
        if (offer->domain.name == meter->domain.name &&
            offer->domain.is_gauge == meter->domain.is_gauge) {
            meter->where = offer->where;
            meter->index = offer->index;
            return true;
        }
    }
    return false;
}

static int open_and_read(struct meter *meter, struct meter_site *site,
                         struct ledger_reading *reading)
{
    if (meter->failure)
        meter->failure = -meter->source->open(meter, site);
    if (meter->failure)
        return meter->failure;
    *reading = (struct ledger_reading){ .asked_ns = clock_raw_ns() };
    int failure = -meter->source->read(meter, &reading->shown);

    reading->answered_ns = clock_raw_ns();
    if (failure)
        close_meter(meter, failure);
    return failure;
}

static int read_meter(struct meter *meter, struct meter_site *site, struct ledger_reading *reading)
{
    bool was_open = !meter->failure;

    if (is_gone(meter->failure) && meter->source->dir && !find_again(meter, site))
        return meter->failure;
    /* A file that has been replaced reads once it is opened again. */
    if (open_and_read(meter, site, reading) && was_open)
        open_and_read(meter, site, reading);
    return meter->failure;
}

static void record(struct meter_channel *channel, int failure, struct ledger_reading *reading,
                   uint64_t now_ns)
{
    struct meter_room *room = channel->room;

    if (failure) {
        ledger_fail(&channel->ledger, is_gone(failure) ? GAP_VANISHED : GAP_UNREADABLE, now_ns);
        return;
    }
    if (room->busy && !room->end_ns)
        node_busy_update(room->busy);
    if (room->busy)
        reading->busy_ns = node_busy_ns(room->busy, channel->meter->domain.cpus);
    ledger_add(&channel->ledger, reading);
}

static gint64 run(struct chore *chore)
{
    struct meter_channel *channel = (struct meter_channel *)chore;
    struct meter_room *room = channel->room;
    bool lets_go = meter_room_lets_go(room, channel->meter->source);
    uint64_t asked_ns = channel->asked_ns = clock_raw_ns();
    struct ledger_reading reading = { 0 };
    int failure = 0;

    channel->is_let_go &= lets_go;
    g_mutex_unlock(&room->crew.lock);
    if (lets_go)
        close_meter(channel->meter, EBUSY);
    else
        failure = read_meter(channel->meter, &room->site, &reading);
    g_mutex_lock(&room->crew.lock);
    uint64_t now_ns = clock_raw_ns();

    if (lets_go)
        ledger_give_up(&channel->ledger, GAP_PAUSED, now_ns);
    else
        record(channel, failure, &reading, now_ns);
    channel->asked_ns = 0;
    channel->is_asked = true;
    channel->is_let_go = lets_go;
    return choose_due_us(channel, now_ns, now_ns - asked_ns);
}

struct meter_channel *meter_channel_start(struct meter_room *room, struct meter *meter)
{
    struct meter_channel *channel = g_new(struct meter_channel, 1);

    *channel = (struct meter_channel){ { run }, room, meter };
    ledger_init(&channel->ledger, meter, clock_raw_ns());
    /* A run's figures are expected to cover all of it. */
    if (room->is_run && room->start_ns)
        channel->ledger.gap_ns[GAP_LATE] = channel->ledger.until_ns - room->start_ns;
    crew_add(&room->crew, &channel->chore);
    return channel;
}

void meter_channel_check(struct meter_channel *channel, uint64_t now_ns)
{
    if (channel->asked_ns && now_ns - channel->asked_ns > LEDGER_SLOW_NS)
        ledger_give_up(&channel->ledger, GAP_SLOW, now_ns);
}

bool meter_channel_is_worth_waiting(const struct meter_channel *channel, uint64_t now_ns)
{
    const struct ledger *ledger = &channel->ledger;
    const struct meter *meter = channel->meter;
    uint64_t end_ns = channel->room->end_ns;

    return ledger->until_ns < end_ns && ledger_is_counting(ledger) &&
           now_ns - end_ns < (meter->domain.is_gauge ? 0 : meter->update_ns) + UPDATE_PATIENCE_NS;
}

void meter_channel_end(struct meter_channel *channel, uint64_t now_ns)
{
    struct ledger *ledger = &channel->ledger;
    uint64_t end_ns = channel->room->end_ns;
    bool is_held = channel->asked_ns && now_ns - channel->asked_ns > TAIL_NS;

    if (ledger->last_span_ns && ledger->base.time_ns + TAIL_NS > end_ns)
        ledger->end_ns = MIN(ledger->base.time_ns, end_ns);
    ledger_give_up(ledger, is_held ? GAP_SLOW : ledger->trouble, end_ns);
    ledger->until_ns = MAX(ledger->until_ns, end_ns);
}
