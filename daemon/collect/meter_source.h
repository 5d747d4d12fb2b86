/* What a source of energy readings has to offer. Each is a file, and a row of meter_sources.c. */
#pragma once

#include "model/energy.h"
#include "opener/opener.h"

/* What a daemon has measured of a domain, in one unbroken series of steps. */
struct meter_total {
    const char *domain;
    bool is_counting; /* it is in no gap now */
    uint64_t series;  /* differs after a gap */
    uint64_t end_ns;
    int64_t energy_uj, resolution_uj;
};

/* Appends a running daemon's struct meter_total. It may block. */
typedef void meter_lender(GArray *totals);

/* Where the sources look. */
struct meter_site {
    const char *sys_root;
    struct opener *opener; /* between meter_site_lock() and meter_site_unlock() */
    meter_lender *lender;
    GMutex lock;
    struct gpus *gpus; /* or NULL */
};

struct meter_reading {
    uint64_t value; /* a counter's µJ, or a gauge's µW */
    uint64_t
        time_ns;   /* when the meter measured that, on CLOCK_MONOTONIC_RAW; 0 if it does not say */
    uint64_t life; /* another value means that the counter has started again */
    bool is_stale; /* the meter says that it has measured nothing since the reading before */
};

/* One counter or gauge. The domain's name says what it covers (see domains.h), and meters of one
 * name are one meter: that of the first source that can open it. */
struct meter {
    /* A source sets is_gauge and resolution_uj. The rest follows from the name. */
    struct domain domain;
    const struct meter_source *source;
    const char *where;  /* a file below the sys root, or whatever tells a user which meter it is */
    uint64_t range_uj;  /* where a counter wraps; with 0, a fall is a reset */
    uint64_t update_ns; /* how often it has a new value, if that is known */
    bool is_average;    /* a gauge that gives the mean of the time before the reading */

    int failure; /* the errno for which it is not open, or 0 */

    /* The source's own. */
    int fd;
    uint32_t index;
    bool has_newline;
    uint64_t memory[4];
    double scale;
};

/* Its functions may block. Those of one meter are called by one thread at a time, but those of
 * different meters, and `find`, may run at once. */
struct meter_source {
    const char *name;
    /* Its meters hold a device that others may need: during a pause they are closed, and `find` is
     * not called. */
    bool holds_devices;
    /* Below the sys root, where a new meter brings a new name; or NULL. */
    const char *dir;
    /* Calls meter_offer() for each meter that there is. It is called again once a minute, and soon
     * after `dir` changes. */
    void (*find)(struct meter_site *site, GPtrArray *offers);
    /* These return 0 or a negative errno: -ENOENT or -ENODEV for a meter that is gone. A meter is
     * open for each read. After a read that failed, it is closed and opened again. */
    int (*open)(struct meter *meter, struct meter_site *site);
    int (*read)(struct meter *meter, struct meter_reading *reading);
    void (*close)(struct meter *meter);
};

/* Ends with NULL. The one that is preferred for a meter comes first. */
extern const struct meter_source *const meter_sources[];
/* It is not in the table, since it is only asked for what the others lack. */
extern const struct meter_source borrowed_source;

/* Appends a counter with a resolution of 1 µJ, for the source to fill in. Copies the strings. */
struct meter *meter_offer(GPtrArray *offers, const char *name, const char *where);

/* Returns the struct meter * that the source offers, none of them open. */
GPtrArray *meter_source_find(const struct meter_source *source, struct meter_site *site);

static inline struct opener *meter_site_lock(struct meter_site *site)
{
    g_mutex_lock(&site->lock);
    return site->opener;
}

static inline void meter_site_unlock(struct meter_site *site)
{
    g_mutex_unlock(&site->lock);
}
