/* Recognises parallel programs and their launchers, and the labels that a launcher hands down. */
#pragma once

#include <stddef.h>

#include "model/process_facts.h"

/* Whether this is the process name of a launcher or of one of its daemons. */
bool launch_is_launcher(const char *name);

/* Each takes the path of a mapping. The agent's library counts as a runtime. */
bool launch_is_runtime(const char *path);
bool launch_is_agent_library(const char *path);
bool launch_is_agent_memory(const char *path);

/* Sets rank, attempt, account and alias from the bytes of environ, given the name and the job. */
void launch_read_labels(const char *environment, size_t size_bytes, struct process_facts *facts);
