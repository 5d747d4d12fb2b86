/* Takes in the memory that agents send to a socket. */
#pragma once

#include "collect/agent_reader.h"

struct agent_hello {
    uint32_t pid, uid;           /* from the kernel */
    struct agent_reader *reader; /* NULL if its memory was refused */
};

struct agent_intake;

/* Takes over a listening, non-blocking socket. */
struct agent_intake *agent_intake_new(int listen_fd, const struct agent_clock *clock);
void agent_intake_free(struct agent_intake *intake);

/* Appends a struct agent_hello for each agent that has arrived. It never waits. */
void agent_intake_take(struct agent_intake *intake, uint64_t now_ns, GArray *hellos);
