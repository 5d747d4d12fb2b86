/* Prepares phasord's store and run directory, and claims them against a second daemon. */
#pragma once

#include <stdbool.h>

#include "cmd/account.h"

/* Each returns a descriptor that holds the claim until all its copies are closed, or -1. */
int claim_store(const char *path, const struct account *account, GError **error);
int claim_run_dir(const char *dir, GError **error);

/* A daemon that was just killed takes a moment to let go. Sleeps briefly and returns true, until it
 * has counted 2 s in *waited_ms. It leaves errno alone. */
bool claim_wait(unsigned *waited_ms);
