#include "collect/meters.h"

#include "collect/clocks.h"
#include "collect/gpus.h"
#include "collect/meter_channel.h"
#include "collect/meter_file.h"
#include "collect/meter_search.h"
#include "model/each.h"

/* A source's directory is looked at this often, and searched if it has changed, or after so many
 * looks. */
#define LOOK_PERIOD_NS (3 * NS_PER_S)
#define LOOKS_PER_SEARCH 20
#define SEARCH_PATIENCE_US (3 * G_TIME_SPAN_SECOND)
#define DAEMON_PATIENCE_US G_TIME_SPAN_SECOND
#define READING_PATIENCE_US (150 * G_TIME_SPAN_MILLISECOND)
/* How soon a run notices that a meter hangs. A daemon does so as the window closes. */
#define RUN_WATCH_US (50 * G_TIME_SPAN_MILLISECOND)
#define END_PATIENCE_US (2 * G_TIME_SPAN_SECOND)

struct scout {
    struct chore chore;
    struct meters *meters;
    const struct meter_source *source;
    uint64_t listing;
    unsigned looks_left;
    bool has_looked, is_sent;
};

/* What the collector has of a channel. */
struct taken {
    uint64_t until_ns;
    int64_t gap_ns[GAP_KINDS];
};

struct meters {
    struct meter_room room;

    GMutex searching; /* guards these two, and comes before the crew's lock */
    struct meter_search search;
    bool has_started;

    /* Guarded by the crew's lock. */
    GPtrArray *channels, *scouts;
    struct source_row source;

    /* The collector's own. */
    GPtrArray *domains;
    GArray *taken, *sources;
    struct source_row taken_source;
    bool is_finished;
};

/* Holds `searching`. */
static void admit(struct meters *meters)
{
    struct meter_room *room = &meters->room;
    const GPtrArray *admitted = meters->search.admitted;

    meter_search_admit(&meters->search);
    g_autofree char *detail = meter_search_describe(&meters->search);

    g_mutex_lock(&room->crew.lock);
    meters->source = (struct source_row){ "energy", g_intern_string(detail), admitted->len };
    if (room->is_run && admitted->len && !room->busy)
        room->busy = node_busy_new();
    while (meters->channels->len < admitted->len && !room->end_ns)
        g_ptr_array_add(meters->channels,
                        meter_channel_start(room, admitted->pdata[meters->channels->len]));
    g_mutex_unlock(&room->crew.lock);
}

static void search(struct meters *meters, const struct meter_source *source)
{
    g_autoptr(GPtrArray) offers = meter_source_find(source, &meters->room.site);

    g_mutex_lock(&meters->searching);
    meter_search_sift(&meters->search, offers);
    g_mutex_unlock(&meters->searching);
    if (!offers->len)
        return;
    meter_search_open(&meters->room.site, offers);
    g_mutex_lock(&meters->searching);
    meter_search_add(&meters->search, offers);
    /* At the start all sources are heard first, so that the best one gets each meter. */
    if (meters->has_started)
        admit(meters);
    g_mutex_unlock(&meters->searching);
}

static void look(struct scout *scout)
{
    const char *dir = scout->source->dir;
    uint64_t listing = dir ? meter_file_hash_names(&scout->meters->room.site, dir) : 0;
    bool has_changed = scout->has_looked && listing != scout->listing;

    scout->listing = listing;
    if (scout->looks_left-- && !has_changed)
        return;
    /* A directory is there before its files are. */
    scout->looks_left = has_changed ? 0 : LOOKS_PER_SEARCH;
    search(scout->meters, scout->source);
}

static gint64 run_scout(struct chore *chore)
{
    struct scout *scout = (struct scout *)chore;
    struct meter_room *room = &scout->meters->room;

    if (meter_room_lets_go(room, scout->source)) {
        scout->is_sent = true;
    } else if (!room->end_ns) {
        scout->looks_left *= !scout->is_sent;
        scout->is_sent = false;
        g_mutex_unlock(&room->crew.lock);
        look(scout);
        g_mutex_lock(&room->crew.lock);
    }
    scout->has_looked = true;
    return meter_next_beat_us(LOOK_PERIOD_NS, 0);
}

static void search_for_gpus(void *data)
{
    struct meters *meters = data;

    g_mutex_lock(&meters->room.crew.lock);
    EACH_POINTER (struct scout, scout, meters->scouts) {
        if (scout->source != &nvml_source)
            continue;
        scout->is_sent = true;
        crew_hurry(&meters->room.crew, &scout->chore);
    }
    g_mutex_unlock(&meters->room.crew.lock);
}

static bool have_looked(void *data)
{
    EACH_POINTER (struct scout, scout, ((struct meters *)data)->scouts) {
        if (!scout->has_looked)
            return false;
    }
    return true;
}

static void send_scouts(struct meters *meters, const struct meter_source *const *sources,
                        gint64 patience_us)
{
    struct crew *crew = &meters->room.crew;

    g_mutex_lock(&crew->lock);
    for (; *sources; sources++) {
        struct scout *scout = g_new(struct scout, 1);

        *scout = (struct scout){ { run_scout }, meters, *sources };
        g_ptr_array_add(meters->scouts, scout);
        crew_add(crew, &scout->chore);
    }
    crew_await(crew, have_looked, meters, patience_us);
    g_mutex_unlock(&crew->lock);
}

static bool are_asked(void *data)
{
    EACH_POINTER (struct meter_channel, channel, ((struct meters *)data)->channels) {
        if (!channel->is_asked)
            return false;
    }
    return true;
}

static void take_domains(struct meters *meters)
{
    meters->taken_source = meters->source;
    g_array_set_size(meters->taken, meters->channels->len);
    while (meters->domains->len < meters->channels->len) {
        struct meter_channel *channel = meters->channels->pdata[meters->domains->len];

        g_ptr_array_add(meters->domains, &channel->meter->domain);
    }
}

struct meters *meters_new(const struct opener *opener, const char *sys_root, meter_lender *lender,
                          GArray *sources)
{
    struct meters *meters = g_new(struct meters, 1);
    struct meter_room *room = &meters->room;

    *meters = (struct meters){
        .room = { { g_strdup(sys_root), opener_clone(opener), lender }, .is_run = lender },
        .channels = g_ptr_array_new(),
        .scouts = g_ptr_array_new(),
        .domains = g_ptr_array_new(),
        .taken = g_array_new(FALSE, TRUE, sizeof(struct taken)),
        .sources = sources,
    };
    g_mutex_init(&room->site.lock);
    g_mutex_init(&meters->searching);
    meter_search_init(&meters->search, &room->site);
    crew_init(&room->crew, room->is_run ? RUN_WATCH_US : 0);
    room->site.gpus = gpus_new(opener, sys_root, search_for_gpus, meters);
    /* A daemon may be starting in the middle of a pause. */
    gpus_pause(room->site.gpus, !room->is_run, 0);
    send_scouts(meters, meter_sources, SEARCH_PATIENCE_US);

    g_mutex_lock(&meters->searching);
    meters->has_started = true;
    admit(meters);
    bool borrows = lender && meter_search_is_wanting(&meters->search);

    g_mutex_unlock(&meters->searching);
    if (borrows)
        send_scouts(meters, (const struct meter_source *[]){ &borrowed_source, NULL },
                    DAEMON_PATIENCE_US);

    g_mutex_lock(&room->crew.lock);
    crew_await(&room->crew, are_asked, meters, READING_PATIENCE_US);
    take_domains(meters);
    room->start_ns = clock_raw_ns();
    g_mutex_unlock(&room->crew.lock);
    g_array_append_val(sources, meters->taken_source);
    return meters;
}

static void take_channel(struct meter_channel *channel, struct taken *taken, GArray *steps)
{
    struct ledger *ledger = &channel->ledger;

    meter_channel_check(channel, clock_raw_ns());
    if (channel->meter->source == &borrowed_source) {
        EACH (struct meter_step, step, ledger->steps)
            taken->gap_ns[GAP_BORROWED] += step->end_ns - step->start_ns;
    }
    g_array_append_vals(steps, ledger->steps->data, ledger->steps->len);
    g_array_set_size(ledger->steps, 0);
    taken->until_ns = ledger->until_ns;
    for (enum gap_kind kind = 0; kind < GAP_KINDS; kind++) {
        taken->gap_ns[kind] += ledger->gap_ns[kind];
        ledger->gap_ns[kind] = 0;
    }
}

void meters_take(struct meters *meters, GArray *steps)
{
    struct crew *crew = &meters->room.crew;

    if (meters->is_finished)
        g_mutex_lock(&crew->lock);
    else if (!g_mutex_trylock(&crew->lock))
        return;
    crew_check(crew);
    take_domains(meters);
    for (guint i = 0; i < meters->channels->len; i++)
        take_channel(meters->channels->pdata[i], &g_array_index(meters->taken, struct taken, i),
                     steps);
    g_mutex_unlock(&crew->lock);
}

struct gpus *meters_gpus(const struct meters *meters)
{
    return meters->room.site.gpus;
}

const GPtrArray *meters_domains(const struct meters *meters)
{
    return meters->domains;
}

uint64_t meters_read_until_ns(const struct meters *meters, const struct domain *domain)
{
    uint64_t until_ns = UINT64_MAX;

    for (guint i = 0; i < meters->domains->len; i++)
        if (!domain || meters->domains->pdata[i] == domain)
            until_ns = MIN(until_ns, g_array_index(meters->taken, struct taken, i).until_ns);
    return until_ns;
}

void meters_report(struct meters *meters, struct window *window)
{
    EACH (struct source_row, source, meters->sources) {
        if (source->name != meters->taken_source.name ||
            source->detail == meters->taken_source.detail)
            continue;
        *source = meters->taken_source;
        g_array_append_val(window->sources, *source);
    }
    for (guint i = 0; i < meters->domains->len; i++) {
        int64_t *gap_ns = g_array_index(meters->taken, struct taken, i).gap_ns;

        for (enum gap_kind kind = 0; kind < GAP_KINDS; kind++) {
            if (gap_ns[kind])
                g_array_append_val(window->gaps, ((struct gap_row){ meters->domains->pdata[i], kind,
                                                                    gap_ns[kind] }));
            gap_ns[kind] = 0;
        }
    }
}

GArray *meters_totals(struct meters *meters)
{
    GArray *totals = g_array_new(FALSE, FALSE, sizeof(struct meter_total));

    g_mutex_lock(&meters->room.crew.lock);
    EACH_POINTER (struct meter_channel, channel, meters->channels)
        g_array_append_vals(totals, (struct meter_total[]){ ledger_total(&channel->ledger) }, 1);
    g_mutex_unlock(&meters->room.crew.lock);
    return totals;
}

static bool have_ended(void *data)
{
    EACH_POINTER (struct meter_channel, channel, ((struct meters *)data)->channels) {
        if (meter_channel_is_worth_waiting(channel, clock_raw_ns()))
            return false;
    }
    return true;
}

void meters_finish(struct meters *meters, uint64_t end_ns)
{
    struct meter_room *room = &meters->room;

    gpus_finish(room->site.gpus);
    g_mutex_lock(&room->crew.lock);
    room->end_ns = end_ns;
    if (room->busy)
        node_busy_read(room->busy);
    EACH_POINTER (struct meter_channel, channel, meters->channels) {
        ledger_end(&channel->ledger, end_ns);
        crew_hurry(&room->crew, &channel->chore);
    }
    crew_await(&room->crew, have_ended, meters, END_PATIENCE_US);
    EACH_POINTER (struct meter_channel, channel, meters->channels)
        meter_channel_end(channel, clock_raw_ns());
    meters->is_finished = true;
    g_mutex_unlock(&room->crew.lock);
}

static bool have_let_go(void *data)
{
    const struct meters *meters = data;

    EACH_POINTER (struct scout, scout, meters->scouts) {
        if (meter_room_lets_go(&meters->room, scout->source) && scout->chore.running_us)
            return false;
    }
    EACH_POINTER (struct meter_channel, channel, meters->channels) {
        if (meter_room_lets_go(&meters->room, channel->meter->source) && !channel->is_let_go)
            return false;
    }
    return true;
}

bool meters_pause(struct meters *meters, bool is_paused, uint64_t patience_ns)
{
    struct crew *crew = &meters->room.crew;

    g_mutex_lock(&crew->lock);
    meters->room.is_paused = is_paused;
    EACH_POINTER (struct meter_channel, channel, meters->channels) {
        if (channel->meter->source->holds_devices)
            crew_hurry(crew, &channel->chore);
    }
    bool is_done = crew_await(crew, have_let_go, meters, patience_ns / NS_PER_US);

    g_mutex_unlock(&crew->lock);
    return gpus_pause(meters->room.site.gpus, is_paused, patience_ns) && is_done;
}
