/* What each address answers to a caller whose identity is known. */
#pragma once

#include "http/admission.h"
#include "http/server.h"
#include "http/token.h"
#include "query/format.h"

#define API_PREFIX "/api/v1/"
/* Has the notes, as JSON, where the format has no room for them. */
#define NOTES_HEADER "Phasor-Notes"
#define QUERY_TIME_LIMIT_MS 10000

/* What all requests share. */
struct service {
    char *store_path, *admin_group;
    struct token_key key;
    json_t *(*status)(void *data);
    void *status_data;
    json_t *(*readings)(void *data);
    void *readings_data;
    int is_stopping;
};

struct exchange {
    const struct service *service;
    struct client *client;
    uint32_t uid;
    bool is_local;                 /* the kernel named the caller */
    const char *const *parameters; /* NAME=VALUE */

    /* The reply. */
    unsigned status;
    const struct format *format;
    json_t *body;
};

/* An address other than a view's. */
struct route {
    const char *name, *summary;
    const char *parameter, *parameter_summary; /* the one that it takes, or NULL */
    /* `value` is the parameter's, or NULL. */
    json_t *(*serve)(const struct exchange *exchange, const char *value, GError **error);
};

/* Ends with a row that has no name. */
extern const struct route routes[];

void routes_serve(struct exchange *exchange, const char *path);
/* Replies with { "error": message }. */
void routes_refuse(struct exchange *exchange, unsigned status, const char *message);
