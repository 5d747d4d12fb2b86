#include "collect/meters.h"

#include <errno.h>

#include "collect/clocks.h"
#include "collect/crew.h"
#include "collect/gpus.h"
#include "collect/ledger.h"
#include "collect/meter_search.h"
#include "collect/node_busy.h"
#include "model/each.h"

/* So that the readings are in when the window closes, even if every CPU is busy. */
#define LEAD_NS (15 * NS_PER_MS)
#define RUN_PERIOD_NS (10 * NS_PER_MS)
#define LAST_PERIOD_NS (2 * NS_PER_MS)
#define SEARCH_PERIOD_S 10
#define SEARCH_PATIENCE_NS (3 * NS_PER_S)
#define READING_PATIENCE_NS (150 * NS_PER_MS)
/* Less than this at the very end is the meter's last update, which never came. */
#define TAIL_NS (50 * NS_PER_MS)

struct channel {
    struct chore chore;
    struct meters *meters;
    struct meter *meter;
    struct ledger ledger;
    uint64_t asked_ns; /* of the read in progress, or 0 */
    bool is_asked, is_closed;
};

struct scout {
    struct chore chore;
    struct meters *meters;
    const struct meter_source *source;
    bool has_searched;
};

struct meters {
    struct meter_site site;
    bool is_run;

    GMutex searching; /* guards these two, and comes before the crew's lock */
    struct meter_search search;
    bool has_started;

    struct crew crew; /* its lock guards these, and is never held across a wait */
    GPtrArray *channels, *scouts;
    struct node_busy *busy;
    struct source_row source;
    uint64_t end_ns;
    bool is_paused;

    /* The collector's own. */
    GPtrArray *domains;
    GArray *until_ns, *gaps;
    struct source_row taken_source;
    const char *reported_detail;
    bool is_finished;
};

static gint64 in_us(int64_t wait_ns)
{
    return g_get_monotonic_time() + wait_ns / NS_PER_US + 1;
}

/* Whatever has one period is due together, and takes one wake-up. */
static gint64 next_beat_us(int64_t period_ns, int64_t least_ns)
{
    int64_t now_ns = clock_read_ns(CLOCK_REALTIME) + LEAD_NS;

    return in_us(round_up(now_ns + least_ns + NS_PER_MS, period_ns) - now_ns);
}

static gint64 choose_due_us(const struct channel *channel, uint64_t now_ns, uint64_t took_ns)
{
    const struct meters *meters = channel->meters;
    const struct ledger *ledger = &channel->ledger;
    bool is_coarse = channel->meter->update_ns > 2 * RUN_PERIOD_NS;

    if (meters->end_ns)
        return ledger->until_ns >= meters->end_ns ? CHORE_NEVER : in_us(LAST_PERIOD_NS);
    if (ledger_wants_retry(ledger, now_ns))
        return in_us(now_ns - ledger->failing_ns + LAST_PERIOD_NS);
    if (!meters->is_run)
        return next_beat_us(NS_PER_S, 0);
    /* A slow meter may be slow by working. */
    return next_beat_us((is_coarse ? 2 : 1) * RUN_PERIOD_NS, MIN(4 * took_ns, NS_PER_S / 4));
}

static bool is_let_go(const struct meters *meters, const struct meter_source *source)
{
    return meters->is_paused && source->holds_devices;
}

static void close_meter(struct meter *meter, int failure)
{
    if (!meter->failure)
        meter->source->close(meter);
    meter->failure = failure;
}

/* A file that has been replaced reads once it is opened again. */
static int read_meter(struct meter *meter, struct meter_site *site, struct ledger_reading *reading)
{
    for (int tries = meter->failure ? 1 : 2; tries > 0; tries--) {
        if (meter->failure)
            meter->failure = -meter->source->open(meter, site);
        if (meter->failure)
            break;
        *reading = (struct ledger_reading){ .asked_ns = clock_raw_ns() };
        int failure = -meter->source->read(meter, &reading->shown);

        reading->answered_ns = clock_raw_ns();
        if (!failure)
            break;
        close_meter(meter, failure);
    }
    return meter->failure;
}

static gint64 run_channel(struct chore *chore)
{
    struct channel *channel = (struct channel *)chore;
    struct meters *meters = channel->meters;
    bool lets_go = is_let_go(meters, channel->meter->source);
    uint64_t asked_ns = channel->asked_ns = clock_raw_ns();
    struct ledger_reading reading = { 0 };
    int failure = 0;

    channel->is_closed &= lets_go;
    g_mutex_unlock(&meters->crew.lock);
    if (lets_go)
        close_meter(channel->meter, EBUSY);
    else
        failure = read_meter(channel->meter, &meters->site, &reading);
    g_mutex_lock(&meters->crew.lock);
    uint64_t now_ns = clock_raw_ns();

    if (lets_go) {
        ledger_give_up(&channel->ledger, GAP_PAUSED, now_ns);
    } else if (failure) {
        ledger_fail(&channel->ledger,
                    failure == ENOENT || failure == ENODEV ? GAP_VANISHED : GAP_UNREADABLE, now_ns);
    } else {
        if (meters->busy && !meters->end_ns)
            node_busy_update(meters->busy);
        reading.busy_ns =
            meters->busy ? node_busy_ns(meters->busy, channel->meter->domain.cpus) : 0;
        ledger_add(&channel->ledger, &reading);
    }
    channel->asked_ns = 0;
    channel->is_asked = true;
    channel->is_closed = lets_go;
    return choose_due_us(channel, now_ns, now_ns - asked_ns);
}

/* Holds `searching`. */
static void admit(struct meters *meters)
{
    const GPtrArray *admitted = meters->search.admitted;

    meter_search_admit(&meters->search);
    g_autofree char *detail = meter_search_describe(&meters->search);

    g_mutex_lock(&meters->crew.lock);
    meters->source = (struct source_row){ "energy", g_intern_string(detail), admitted->len };
    if (meters->is_run && admitted->len && !meters->busy)
        meters->busy = node_busy_new();
    while (meters->channels->len < admitted->len && !meters->end_ns) {
        struct channel *channel = g_new(struct channel, 1);

        *channel =
            (struct channel){ { run_channel }, meters, admitted->pdata[meters->channels->len] };
        ledger_init(&channel->ledger, channel->meter, clock_raw_ns());
        g_ptr_array_add(meters->channels, channel);
        crew_add(&meters->crew, &channel->chore);
    }
    g_mutex_unlock(&meters->crew.lock);
}

static void search(struct meters *meters, const struct meter_source *source)
{
    g_autoptr(GPtrArray) offers = meter_source_find(source, &meters->site);

    g_mutex_lock(&meters->searching);
    meter_search_sift(&meters->search, offers);
    g_mutex_unlock(&meters->searching);
    if (!offers->len)
        return;
    meter_search_open(&meters->site, offers);
    g_mutex_lock(&meters->searching);
    meter_search_add(&meters->search, offers);
    /* At the start all sources are heard first, so that the best one gets each meter. */
    if (meters->has_started)
        admit(meters);
    g_mutex_unlock(&meters->searching);
}

static gint64 run_scout(struct chore *chore)
{
    struct scout *scout = (struct scout *)chore;
    struct meters *meters = scout->meters;

    if (!is_let_go(meters, scout->source) && !meters->end_ns) {
        g_mutex_unlock(&meters->crew.lock);
        search(meters, scout->source);
        g_mutex_lock(&meters->crew.lock);
    }
    scout->has_searched = true;
    /* After the readings of the same beat. */
    return next_beat_us(SEARCH_PERIOD_S * NS_PER_S, 0) + 100;
}

static void search_for_gpus(void *data)
{
    struct meters *meters = data;

    g_mutex_lock(&meters->crew.lock);
    EACH_POINTER (struct scout, scout, meters->scouts) {
        if (scout->source == &nvml_source)
            crew_hurry(&meters->crew, &scout->chore);
    }
    g_mutex_unlock(&meters->crew.lock);
}

static bool have_searched(void *data)
{
    EACH_POINTER (struct scout, scout, ((struct meters *)data)->scouts) {
        if (!scout->has_searched)
            return false;
    }
    return true;
}

static bool are_asked(void *data)
{
    EACH_POINTER (struct channel, channel, ((struct meters *)data)->channels) {
        if (!channel->is_asked)
            return false;
    }
    return true;
}

static void take_channels(struct meters *meters, GArray *steps);

struct meters *meters_new(const struct opener *opener, const char *sys_root, bool is_run,
                          GArray *sources)
{
    struct meters *meters = g_new(struct meters, 1);

    *meters = (struct meters){
        .site = { g_strdup(sys_root), opener_clone(opener) },
        .is_run = is_run,
        .channels = g_ptr_array_new(),
        .scouts = g_ptr_array_new(),
        .domains = g_ptr_array_new(),
        .until_ns = g_array_new(FALSE, TRUE, sizeof(uint64_t)),
        .gaps = g_array_new(FALSE, TRUE, GAP_KINDS * sizeof(int64_t)),
    };
    meters->site.gpus = gpus_new(opener, sys_root, search_for_gpus, meters);
    g_mutex_init(&meters->site.lock);
    g_mutex_init(&meters->searching);
    meter_search_init(&meters->search, &meters->site);
    crew_init(&meters->crew);

    g_mutex_lock(&meters->crew.lock);
    for (const struct meter_source *const *source = meter_sources; *source; source++) {
        struct scout *scout = g_new(struct scout, 1);

        *scout = (struct scout){ { run_scout }, meters, *source };
        g_ptr_array_add(meters->scouts, scout);
        crew_add(&meters->crew, &scout->chore);
    }
    crew_await(&meters->crew, have_searched, meters, SEARCH_PATIENCE_NS / NS_PER_US);
    g_mutex_unlock(&meters->crew.lock);

    g_mutex_lock(&meters->searching);
    meters->has_started = true;
    admit(meters);
    g_mutex_unlock(&meters->searching);

    g_mutex_lock(&meters->crew.lock);
    crew_await(&meters->crew, are_asked, meters, READING_PATIENCE_NS / NS_PER_US);
    take_channels(meters, NULL);
    g_mutex_unlock(&meters->crew.lock);
    meters->reported_detail = meters->taken_source.detail;
    g_array_append_val(sources, meters->taken_source);
    return meters;
}

static int64_t *gaps_of(const struct meters *meters, guint index)
{
    return &g_array_index(meters->gaps, int64_t, (size_t)index * GAP_KINDS);
}

/* Without `steps`, it only takes the list of domains. */
static void take_channels(struct meters *meters, GArray *steps)
{
    uint64_t now_ns = clock_raw_ns();

    g_array_set_size(meters->until_ns, meters->channels->len);
    g_array_set_size(meters->gaps, meters->channels->len);
    meters->taken_source = meters->source;
    for (guint i = 0; i < meters->channels->len; i++) {
        struct channel *channel = meters->channels->pdata[i];
        struct ledger *ledger = &channel->ledger;

        if (i == meters->domains->len)
            g_ptr_array_add(meters->domains, &channel->meter->domain);
        if (!steps)
            continue;
        if (channel->asked_ns && now_ns - channel->asked_ns > LEDGER_SLOW_NS)
            ledger_give_up(ledger, GAP_SLOW, now_ns);
        g_array_append_vals(steps, ledger->steps->data, ledger->steps->len);
        g_array_set_size(ledger->steps, 0);
        g_array_index(meters->until_ns, uint64_t, i) = ledger->until_ns;
        for (enum gap_kind kind = 0; kind < GAP_KINDS; kind++) {
            gaps_of(meters, i)[kind] += ledger->gap_ns[kind];
            ledger->gap_ns[kind] = 0;
        }
    }
}

void meters_take(struct meters *meters, GArray *steps)
{
    if (meters->is_finished)
        g_mutex_lock(&meters->crew.lock);
    else if (!g_mutex_trylock(&meters->crew.lock))
        return;
    crew_check(&meters->crew);
    take_channels(meters, steps);
    g_mutex_unlock(&meters->crew.lock);
}

struct gpus *meters_gpus(const struct meters *meters)
{
    return meters->site.gpus;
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
            until_ns = MIN(until_ns, g_array_index(meters->until_ns, uint64_t, i));
    return until_ns;
}

void meters_report(struct meters *meters, struct window *window)
{
    if (meters->reported_detail != meters->taken_source.detail)
        g_array_append_val(window->sources, meters->taken_source);
    meters->reported_detail = meters->taken_source.detail;
    for (guint i = 0; i < meters->domains->len; i++) {
        for (enum gap_kind kind = 0; kind < GAP_KINDS; kind++) {
            window_add_loss(window, 0, LOSS_METER_READINGS, gaps_of(meters, i)[kind] > 0);
            gaps_of(meters, i)[kind] = 0;
        }
    }
}

static bool have_ended(void *data)
{
    const struct meters *meters = data;
    uint64_t waited_ns = clock_raw_ns() - meters->end_ns;

    EACH_POINTER (struct channel, channel, meters->channels) {
        const struct ledger *ledger = &channel->ledger;

        if (ledger->until_ns < meters->end_ns && ledger->has_base && !ledger->is_frozen &&
            waited_ns < channel->meter->update_ns + READING_PATIENCE_NS)
            return false;
    }
    return true;
}

void meters_finish(struct meters *meters, uint64_t end_ns)
{
    gpus_finish(meters->site.gpus);
    g_mutex_lock(&meters->crew.lock);
    meters->end_ns = end_ns;
    if (meters->busy)
        node_busy_update(meters->busy);
    EACH_POINTER (struct channel, channel, meters->channels) {
        channel->ledger.end_ns = end_ns;
        crew_hurry(&meters->crew, &channel->chore);
    }
    crew_await(&meters->crew, have_ended, meters, SEARCH_PATIENCE_NS / NS_PER_US);
    EACH_POINTER (struct channel, channel, meters->channels) {
        struct ledger *ledger = &channel->ledger;
        bool is_held = channel->asked_ns && clock_raw_ns() - channel->asked_ns > TAIL_NS;

        if (ledger->last_span_ns && ledger->base.time_ns + TAIL_NS > end_ns)
            ledger->end_ns = MIN(ledger->base.time_ns, end_ns);
        ledger_give_up(ledger, is_held ? GAP_SLOW : ledger->trouble, end_ns);
        ledger->until_ns = MAX(ledger->until_ns, end_ns);
    }
    meters->is_finished = true;
    g_mutex_unlock(&meters->crew.lock);
}

static bool have_let_go(void *data)
{
    const struct meters *meters = data;

    EACH_POINTER (struct scout, scout, meters->scouts) {
        if (is_let_go(meters, scout->source) && scout->chore.running_us)
            return false;
    }
    EACH_POINTER (struct channel, channel, meters->channels) {
        if (is_let_go(meters, channel->meter->source) && !channel->is_closed)
            return false;
    }
    return true;
}

bool meters_pause(struct meters *meters, bool is_paused, uint64_t patience_ns)
{
    g_mutex_lock(&meters->crew.lock);
    meters->is_paused = is_paused;
    EACH_POINTER (struct channel, channel, meters->channels) {
        if (channel->meter->source->holds_devices)
            crew_hurry(&meters->crew, &channel->chore);
    }
    bool is_done = crew_await(&meters->crew, have_let_go, meters, patience_ns / NS_PER_US);

    g_mutex_unlock(&meters->crew.lock);
    return gpus_pause(meters->site.gpus, is_paused, patience_ns) && is_done;
}
