#include "query/sampled.h"

#include <math.h>

#include "query/coverage.h"
#include "query/energy_basis.h"
#include "query/scope.h"

#define CPU_UNKNOWN (-1)

bool sampled_needs_threads(const struct request *request)
{
    return request_uses(request, DIMENSION_PID) || request_uses(request, DIMENSION_RANK) ||
           request_uses(request, DIMENSION_THREAD) || request_uses(request, DIMENSION_CPU);
}

#define OF_JOBS                                                                                    \
    (DIMENSION_BIT(DIMENSION_NODE) | DIMENSION_BIT(DIMENSION_USER) |                               \
     DIMENSION_BIT(DIMENSION_ACCOUNT) | DIMENSION_BIT(DIMENSION_JOB) |                             \
     DIMENSION_BIT(DIMENSION_ATTEMPT) | DIMENSION_BIT(DIMENSION_GPU) |                             \
     DIMENSION_BIT(DIMENSION_TIME))
#define OF_PROCESSES                                                                               \
    (OF_JOBS | DIMENSION_BIT(DIMENSION_JOB_STEP) | DIMENSION_BIT(DIMENSION_APP) |                  \
     DIMENSION_BIT(DIMENSION_PID) | DIMENSION_BIT(DIMENSION_RANK))

static bool uses_only(const struct request *request, uint64_t allowed)
{
    uint64_t used = request_filter_set(request);

    for (size_t i = 0; i < request->by_count; i++)
        used |= DIMENSION_BIT(request->by[i]);
    return !(used & ~allowed);
}

bool sampled_is_by_job(const struct request *request)
{
    return uses_only(request, OF_JOBS);
}

void sampled_start_scan(struct scan *scan, struct reading *reading, const struct facts *facts)
{
    struct facts wanted = *facts;
    bool uses_cpu = request_uses(reading->request, DIMENSION_CPU);
    /* Each column costs time in every row. */
    g_autofree char *columns = g_strconcat(facts->columns, uses_cpu ? ", cpu" : "", NULL);

    wanted.columns = columns;
    scan_start(scan, reading, &wanted, &reading->scope->plan);
}

GBytes *sampled_label_cpu(const struct scan *scan)
{
    struct reading *reading = scan->reading;
    int64_t cpu = catalog_is_used(reading, CATALOG_CPU) ? scan_last_integer(scan) : 0;

    reading->lacks_cpu |= cpu == CPU_UNKNOWN;
    return catalog_entry(reading, CATALOG_CPU, cpu)->label;
}

struct cpu_time sampled_read_cpu_time(const struct scan *scan)
{
    struct cpu_time time = {
        .samples = scan_integer(scan, USAGE_SAMPLES),
        .cpu_ns = scan_integer(scan, USAGE_AMOUNT),
        .energy_uj = scan_integer(scan, USAGE_ENERGY_UJ),
        .idle_uj = scan_integer(scan, USAGE_IDLE_UJ),
        .error_uj = scan_integer(scan, USAGE_ERROR_UJ),
    };

    time.unsampled_ns = time.samples ? 0 : time.cpu_ns;
    return time;
}

struct value sampled_energy_error(const struct cpu_time *time, bool is_whole_processes,
                                  uint64_t covered)
{
    double samples = MAX(time->samples, 1);
    double sampling_uj = time->energy_uj / (is_whole_processes ? samples : sqrt(samples));

    return value_if(covered & COVERED_ENERGY, fmin(hypot(time->error_uj, sampling_uj), 0x1p62));
}

void sampled_write_energy(const struct request *request, struct value values[3],
                          const struct cpu_time *time, uint64_t covered)
{
    int64_t with_idle_uj = time->energy_uj;

    add_saturating(&with_idle_uj, time->idle_uj);
    values[0] = value_if(covered & COVERED_ENERGY, time->energy_uj);
    values[1] = value_if(covered & COVERED_ENERGY, with_idle_uj);
    values[2] = sampled_energy_error(time, uses_only(request, OF_PROCESSES), covered);
}

void sampled_close_groups(struct groups *groups)
{
    struct reading *reading = groups->reading;

    if (groups->all->len)
        return;
    if (request_filter_set(reading->request))
        reading_note(reading, "nothing in this range matches the filters");
    if (!reading->request->by_count)
        groups_find(groups, &(struct group_key){ 0 })->covered = reading->coverage->anywhere;
}

static void note_inferred(struct reading *reading, uint64_t given)
{
    const struct request *request = reading->request;
    bool has_counters = given & ~(COVERED_CPU_TIME | COVERED_ENERGY);
    bool is_inferred = reading->has_inferred && (request_uses(request, DIMENSION_PHASE) ||
                                                 request_uses(request, DIMENSION_PATH) ||
                                                 request_uses(request, DIMENSION_WITHIN));

    if (is_inferred)
        reading_note(reading, "phases that no agent reported are inferred from their "
                              "sampled stacks");
    if (has_counters && (is_inferred || request_uses(request, DIMENSION_STATE)))
        reading_note(reading, "counters are sampled without a stack, so their state and inferred "
                              "phase are estimates");
}

void sampled_report(struct reading *reading, const struct cpu_time *total, uint64_t given,
                    uint64_t missing)
{
    json_object_set_new(reading->quality, "samples", json_integer(total->samples));
    json_object_set_new(reading->quality, "unsampled_s",
                        value_to_json(value_integer(total->unsampled_ns), TYPE_DURATION_NS));
    coverage_note_source(reading, "kernel",
                         "time in the kernel was not sampled, and has no phase or function");
    if (reading->lacks_cpu)
        reading_note(reading, "cpu is null, and no cpu= matches, for time that no sample showed "
                              "and for threads that moved within a window of 10 minutes or more");
    if (reading->lacks_lines)
        reading_note(reading, "line and file are null, and no filter on them matches, for code "
                              "without debug information");
    note_inferred(reading, given);
    if (given & COVERED_ENERGY)
        energy_basis_report(reading, reading->coverage->domains, false);
    coverage_note_energy(reading, given, missing);
}
