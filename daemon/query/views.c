#include "query/views.h"

#include <glib.h>

#include "model/state.h"
#include "query/owner.h"

/* clang-format off */

#define USER_OF(row) "coalesce(" row ".user, CAST(" row ".uid AS TEXT))"
#define JOB_USER JOB_FACT(USER_OF("j"), USER_OF("own"))

/* Anyone can claim an alias, so it gives way to the array's real owner. Jobs that the caller
 * cannot see have no say, or a 404 would show that they exist. */
#define JOB_MATCH \
    "j.name IN ($) OR (j.alias IN ($) AND " OWNS_JOB("j") " AND NOT EXISTS (" \
    "SELECT 1 FROM job array WHERE array.name = substr(j.alias, 1, instr(j.alias, '_') - 1)" \
    " AND array.uid NOT NULL AND array.uid IS NOT j.uid AND " SEES_JOB("array") "))"

/* The path and those around it. The depth ends the walk in a damaged file. */
#define WITH_ANCESTORS \
    "WITH RECURSIVE up (parent, name, names, depth) AS (" \
    "SELECT parent, name, name, 1 FROM path WHERE id = :id UNION ALL " \
    "SELECT a.parent, a.name, a.name || '/' || up.names, up.depth + 1" \
    " FROM up JOIN path a ON a.id = up.parent WHERE up.depth < 4096) "

/* A source file's path, and what is left of it after each slash. */
#define WITH_TAILS \
    "WITH RECURSIVE tail (path) AS (SELECT s.path UNION ALL " \
    "SELECT substr(path, instr(path, '/') + 1) FROM tail WHERE instr(path, '/')) "
#define SOURCE_NAME "substr(s.path, length(rtrim(s.path, replace(s.path, '/', ''))) + 1)"

/* Without a line, an offset keeps the sites of one function apart. */
#define SITE_NAME \
    "CASE WHEN l.line THEN " FRAME_NAME_SQL " || ' (' || " SOURCE_NAME " || ':' || l.line || ')'" \
    " WHEN l.offset_bytes < 0 OR l.id IS NULL THEN CASE WHEN :id THEN " FRAME_NAME_SQL " END" \
    " WHEN f.name NOT NULL AND f.offset_bytes BETWEEN 0 AND l.offset_bytes" \
    " THEN printf('%s+0x%x', f.name, l.offset_bytes - f.offset_bytes)" \
    " ELSE printf('%s+0x%x', m.name, l.offset_bytes) END"
#define SITE_MATCH \
    SITE_NAME " IN ($) OR f.name IN ($) OR substr(f.name, 1, instr(f.name, '(') - 1) IN ($)" \
    " OR m.name IN ($) OR EXISTS (" WITH_TAILS \
    "SELECT 1 FROM tail WHERE path IN ($) OR path || ':' || l.line IN ($))"

#define SIZE_LEAST "CASE WHEN :id = 1 THEN 0 WHEN :id > 1 THEN 1 << (:id - 2) END"

static const char *const booleans[] = { "false", "true" };

const struct dimension dimensions[DIMENSIONS] = {
    [DIMENSION_NODE] = {
        { "node", TYPE_TEXT, "the node's name" },
        CATALOG_NODE, .sql = "n.name" },
    [DIMENSION_USER] = {
        { "user", TYPE_TEXT, "the process's user: the name, or else the uid; filters take both" },
        CATALOG_PROCESS, .sql = USER_OF("p"),
        .match = "p.user IN ($) OR CAST(p.uid AS TEXT) IN ($)" },
    [DIMENSION_ACCOUNT] = {
        { "account", TYPE_TEXT, "the account in the job's environment" },
        CATALOG_PROCESS, .sql = "CASE WHEN " OWNS_JOB("j") " THEN j.account END" },
    [DIMENSION_JOB] = {
        { "job", TYPE_TEXT, "the job's id; a filter also takes an array's element, as 4711_3" },
        CATALOG_PROCESS, .sql = "j.name", .match = JOB_MATCH },
    [DIMENSION_ATTEMPT] = {
        { "attempt", TYPE_INTEGER, "how often the job had been requeued" },
        CATALOG_PROCESS, .sql = "j.attempt" },
    [DIMENSION_KIND] = {
        { "kind", TYPE_TEXT, "slurm, pbs, lsf, flux, kubernetes, service or command" },
        CATALOG_PROCESS, .sql = "j.kind" },
    [DIMENSION_JOB_USER] = {
        { "user", TYPE_TEXT, "the job's user: the name, or else the uid; filters take both" },
        CATALOG_PROCESS, .sql = JOB_USER,
        .match = JOB_USER " IN ($) OR CAST(coalesce(:uid, j.uid) AS TEXT) IN ($)" },
    [DIMENSION_JOB_APP] = {
        { "app", TYPE_TEXT, "the job's program with the most CPU time" },
        CATALOG_NONE, .sql = NULL },
    [DIMENSION_JOB_STEP] = {
        { "job_step", TYPE_TEXT, "the step of a batch job" },
        CATALOG_PROCESS, .sql = "p.job_step" },
    [DIMENSION_APP] = {
        { "app", TYPE_TEXT, "the process's name" },
        CATALOG_PROCESS, .sql = "p.app" },
    [DIMENSION_PID] = {
        { "pid", TYPE_INTEGER, "the process id; null for processes too brief to tell apart" },
        CATALOG_PROCESS, .sql = "p.pid" },
    [DIMENSION_RANK] = {
        { "rank", TYPE_INTEGER, "the rank that the launcher gave the process" },
        CATALOG_PROCESS, .sql = "p.rank" },
    [DIMENSION_THREAD] = {
        { "thread", TYPE_INTEGER, "the thread id; null for threads too brief to tell apart" },
        CATALOG_THREAD, .sql = "nullif(:id, 0)" },
    [DIMENSION_CPU] = {
        { "cpu", TYPE_INTEGER, "the CPU's number" },
        CATALOG_CPU, .sql = "nullif(:id, -1)" },
    [DIMENSION_GPU] = {
        { "gpu", TYPE_INTEGER, "the GPU's number on its node; null for work on CPUs" },
        CATALOG_GPU, .sql = "nullif(:id, -1)" },
    [DIMENSION_PHASE] = {
        { "phase", TYPE_TEXT, "the innermost phase; null outside any" },
        CATALOG_PATH, .sql = "t.name" },
    [DIMENSION_REGION] = {
        { "region", TYPE_TEXT, "the innermost phase that the program named" },
        CATALOG_PATH, .sql = "t.region" },
    [DIMENSION_PATH] = {
        { "path", TYPE_TEXT, "the nested phases, outermost first, joined by /" },
        CATALOG_PATH, .sql = "(" WITH_ANCESTORS "SELECT names FROM up WHERE parent = 0)" },
    [DIMENSION_WITHIN] = {
        { "within", TYPE_TEXT, "a phase together with the phases inside it" },
        CATALOG_PATH, .match = "EXISTS (" WITH_ANCESTORS "SELECT 1 FROM up WHERE name IN ($))" },
    [DIMENSION_SITE] = {
        { "site", TYPE_TEXT, "where a wrapped call was made, as halo (comm.c:12); a filter also "
                             "takes halo, comm.c:12, comm.c or a module" },
        CATALOG_SITE, .sql = SITE_NAME, .match = SITE_MATCH },
    [DIMENSION_PEER] = {
        { "peer", TYPE_INTEGER, "the other side's world rank or PE; null for collectives and files" },
        CATALOG_PEER, .sql = "nullif(:id, -1)" },
    [DIMENSION_SIZE] = {
        { "size", TYPE_INTEGER, "a message's bytes, rounded down to a power of two; so is a filter" },
        CATALOG_SIZE, .sql = SIZE_LEAST },
    [DIMENSION_SIZE_MAX] = {
        { "size_max", TYPE_INTEGER, "the most bytes that have this size; comes with it. No filter" },
        CATALOG_SIZE, .sql = "max(0, " SIZE_LEAST " - 1 + " SIZE_LEAST ")" },
    [DIMENSION_INFERRED] = {
        { "inferred", TYPE_BOOLEAN, "whether the phase was read from stacks; comes with phase and path" },
        CATALOG_PATH, .sql = "(t.origin IS 'inferred')", .choices = booleans, .choice_count = 2 },
    [DIMENSION_STATE] = {
        { "state", TYPE_TEXT, "what the stack shows the time went to; null for unsampled time" },
        CATALOG_STATE, .sql = "nullif(s.state, '')",
        .choices = state_names + 1, .choice_count = STATES - 1 },
    [DIMENSION_MODULE] = {
        { "module", TYPE_TEXT, "the program's or library's file name; a filter also takes its path" },
        CATALOG_FUNCTION, .sql = "m.name", .match = "m.name IN ($) OR m.path IN ($)" },
    [DIMENSION_FUNCTION] = {
        { "function", TYPE_TEXT, "the sampled function; null where no symbol or sample names one" },
        CATALOG_FUNCTION, .sql = "f.name" },
    [DIMENSION_FRAME_FUNCTION] = {
        { "function", TYPE_TEXT, "a function on the stack, as the stack names it" },
        CATALOG_FUNCTION,
        .sql = "CASE WHEN :id <> " G_STRINGIFY(FUNCTION_UNSAMPLED) " THEN " FRAME_NAME_SQL " END" },
    [DIMENSION_LINE] = {
        { "line", TYPE_TEXT, "as pair.c:12; a filter may have more of the path, as src/pair.c:12" },
        CATALOG_LOCATION, .sql = SOURCE_NAME " || ':' || nullif(l.line, 0)",
        .match = "EXISTS (" WITH_TAILS "SELECT 1 FROM tail WHERE path || ':' || l.line IN ($))" },
    [DIMENSION_FILE] = {
        { "file", TYPE_TEXT, "the source file's path; a filter also takes its last parts" },
        CATALOG_LOCATION, .sql = "s.path",
        .match = "EXISTS (" WITH_TAILS "SELECT 1 FROM tail WHERE path IN ($))" },
    [DIMENSION_STACK] = {
        { "stack", TYPE_STACK, "its functions, outermost first; null for unsampled time. No filter" },
        CATALOG_NONE, .sql = NULL },
    [DIMENSION_COMPLETE] = {
        { "complete", TYPE_BOOLEAN, "whether the stack reaches the thread's first frame" },
        CATALOG_NONE, .choices = booleans, .choice_count = 2 },
    [DIMENSION_DOMAIN] = {
        { "domain", TYPE_TEXT, "what an energy meter measures, such as package-0" },
        CATALOG_DOMAIN, .sql = "d.name" },
    [DIMENSION_TIME] = {
        { "time", TYPE_TIME_NS, "the start of each step" },
        CATALOG_NONE, .sql = NULL },
};

/* clang-format on */

const struct view *const views[] = { &view_usage,  &view_phases, &view_stacks, &view_traffic,
                                     &view_energy, &view_memory, &view_jobs,   NULL };
