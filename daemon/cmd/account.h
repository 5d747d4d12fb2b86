/* Chooses the account that phasord's worker runs as. */
#pragma once

#include <stdbool.h>

#include "opener/identity.h"

typedef struct account {
    char *name; /* as chown takes it: the number, where there is no passwd entry */
    struct identity identity;
} Account;

/* name is the --user option, or NULL. */
bool account_choose(const char *name, struct account *account, GError **error);
void account_clear(struct account *account);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Account, account_clear)
