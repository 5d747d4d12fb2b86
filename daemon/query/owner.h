/* Who may see which rows, as SQL conditions. :uid is the caller, or NULL for an administrator. */
#pragma once

#define SEES_PROCESS(p) "(:uid IS NULL OR (" p ".uid IS :uid AND NOT " p ".private))"

/* Whoever merely has a process in another's job learns no more than its name, attempt and kind. */
#define OWNS_JOB(j) "(:uid IS NULL OR " j ".uid IS :uid)"

#define FROM_OWN_PROCESSES(j) " FROM process own WHERE own.job = " j ".id AND " SEES_PROCESS("own")

/* An allocation exists without processes. Any other job is only what its processes are, and
 * those may all be private. */
#define SEES_JOB(j)                                                                                \
    "(:uid IS NULL OR (" j ".uid IS :uid AND " j ".kind NOT IN ('command', 'service'))"            \
    " OR EXISTS (SELECT 1" FROM_OWN_PROCESSES(j) "))"

/* A column of job j, or else what the caller's own processes in it give. */
#define JOB_FACT(column, from_own)                                                                 \
    "CASE WHEN " OWNS_JOB("j") " THEN " column                                                     \
                               " ELSE (SELECT " from_own FROM_OWN_PROCESSES("j") ") END"
