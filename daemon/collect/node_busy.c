#include "collect/node_busy.h"

#include <stdlib.h>
#include <string.h>

#include "collect/clocks.h"
#include "opener/descriptor.h"

/* Between two readings lies this many times what one costs. */
#define PAUSE_PER_COST 100
#define PAUSE_LEAST_NS (5 * NS_PER_MS)
#define LINE_BYTES 256

enum column {
    COLUMN_IDLE = 3,
    COLUMN_IOWAIT = 4,
    COLUMN_STEAL = 7,
    COLUMNS
};

struct cpu_time {
    uint64_t seen_ns;
    int64_t resting_ns, busy_ns, shown_ns;
};

struct node_busy {
    int fd;
    char *text;
    size_t room_bytes;
    GArray *cpus;
    uint64_t read_ns, next_ns;
};

struct node_busy *node_busy_new(void)
{
    struct node_busy *busy = g_new0(struct node_busy, 1);

    busy->fd = open("/proc/stat", O_RDONLY | O_CLOEXEC);
    busy->room_bytes = (sysconf(_SC_NPROCESSORS_CONF) + 2) * LINE_BYTES;
    busy->text = g_malloc(busy->room_bytes);
    busy->cpus = g_array_new(FALSE, TRUE, sizeof(struct cpu_time));
    return busy;
}

void node_busy_free(struct node_busy *busy)
{
    descriptor_clear(&busy->fd);
    g_array_unref(busy->cpus);
    g_free(busy->text);
    g_free(busy);
}

/* The kernel times idleness exactly, but only samples the other columns at each tick. */
static void parse_line(struct node_busy *busy, const char *line, uint64_t time_ns)
{
    char *at;
    uint16_t number = strtoul(line, &at, 10);
    int64_t resting_ns = 0;

    for (enum column column = 0; column < COLUMNS; column++) {
        int64_t ticks = strtoll(at, &at, 10);

        if (column == COLUMN_IDLE || column == COLUMN_IOWAIT || column == COLUMN_STEAL)
            resting_ns += ticks * (NS_PER_S / sysconf(_SC_CLK_TCK));
    }
    g_array_set_size(busy->cpus, MAX(busy->cpus->len, number + 1U));
    struct cpu_time *cpu = &g_array_index(busy->cpus, struct cpu_time, number);

    /* An offline CPU has no line. */
    if (cpu->seen_ns && cpu->seen_ns == busy->read_ns)
        cpu->busy_ns += (int64_t)(time_ns - cpu->seen_ns) - (resting_ns - cpu->resting_ns);
    /* An idle CPU whose time was stolen rests twice. */
    cpu->busy_ns = MAX(cpu->busy_ns, cpu->shown_ns - 3 * NS_PER_S / sysconf(_SC_CLK_TCK));
    cpu->shown_ns = MAX(cpu->shown_ns, cpu->busy_ns);
    cpu->seen_ns = time_ns;
    cpu->resting_ns = resting_ns;
}

void node_busy_parse(struct node_busy *busy, const char *text, uint64_t time_ns)
{
    for (const char *line = text; (line = strstr(line, "\ncpu"));) {
        line += strlen("\ncpu");
        parse_line(busy, line, time_ns);
    }
    busy->read_ns = time_ns;
}

void node_busy_read(struct node_busy *busy)
{
    uint64_t time_ns = clock_raw_ns();
    int64_t cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    ssize_t size_bytes = pread(busy->fd, busy->text, busy->room_bytes - 1, 0);

    busy->text[MAX(size_bytes, 0)] = '\0';
    node_busy_parse(busy, busy->text, time_ns);
    cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
    busy->next_ns = time_ns + MAX(PAUSE_LEAST_NS, PAUSE_PER_COST * cpu_ns);
}

void node_busy_update(struct node_busy *busy)
{
    if (clock_raw_ns() >= busy->next_ns)
        node_busy_read(busy);
}

int64_t node_busy_ns(const struct node_busy *busy, const GArray *cpus)
{
    int64_t sum_ns = 0;

    for (guint i = 0; i < (cpus ?: busy->cpus)->len; i++) {
        guint number = cpus ? g_array_index(cpus, uint16_t, i) : i;

        if (number < busy->cpus->len)
            sum_ns += g_array_index(busy->cpus, struct cpu_time, number).shown_ns;
    }
    return sum_ns;
}
