/* The agents that are attached to processes: places their samples, and reads their totals. */
#pragma once

#include "collect/agent_reader.h"
#include "collect/capture.h"
#include "collect/roster.h"

struct agents;

/* What they report goes into the batch. cursors holds struct cursor_row from before a restart, in
 * order of process. */
struct agents *agents_new(struct roster *roster, struct batch *batch, GArray *cursors);
void agents_free(struct agents *agents);

/* Takes over the reader; NULL counts as a loss. is_late means that the agent was found, rather
 * than reported itself, so that the process's samples so far were not placed. */
void agents_attach(struct agents *agents, struct process *process, struct agent_reader *reader,
                   uint32_t uid, bool is_late);

/* After attaching: where the sites of its calls are looked up, until it is detached. */
void agents_follow_space(struct process *process, struct address_space *const *space,
                         const struct code_sink *code);
/* For every process, before a new mapping joins its space. */
void agents_expect_mapping(struct process *process, const struct mapping *mapping,
                           uint64_t time_ns);

/* For a process in another pid namespace: takes struct thread_ids. */
void agents_learn_threads(struct agents *agents, struct process *process, const GArray *threads);

/* Both are for every process, since its agent may come later than its threads. */
void agents_thread_started(struct process *process, uint32_t tid, uint32_t creator_tid);
void agents_thread_exited(struct process *process, uint32_t tid, uint64_t time_ns);

/* Both do nothing for a process without an agent. The first places the sample's ancestors too. */
void agents_place(struct process *process, uint64_t time_ns, struct sample *sample);
void agents_detach(struct agents *agents, struct process *process, uint64_t ended_ns);

unsigned agents_count(const struct agents *agents);

/* How far back the fastest ring that was searched since the last call reaches. */
uint64_t agents_take_reach_ns(struct agents *agents);

/* Reads their totals; before the last window, it may leave wrapped calls to a later one. */
void agents_close_window(struct agents *agents, bool is_last);
/* Unmaps the detached ones, once the batch that points at their paths has been attributed. */
void agents_next_window(struct agents *agents);
