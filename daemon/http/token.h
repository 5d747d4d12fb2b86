/* Tokens that name a user over TCP: a uid and an expiry time, signed with the node's key. */
#pragma once

#include <stdint.h>

#include "model/error.h"

#define TOKEN_DEFAULT_LIFETIME_DAYS 30
#define TOKEN_MAX_LIFETIME_DAYS 366

struct token_key {
    uint8_t bytes[32];
};

/* Makes the file if it is missing. */
bool token_key_load(struct token_key *key, const char *path, GError **error);

char *token_issue(const struct token_key *key, uint32_t uid, int64_t expires_s);
bool token_verify(const struct token_key *key, const char *token, int64_t now_s, uint32_t *uid,
                  GError **error);
