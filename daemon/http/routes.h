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
    json_t *(*status)(void *data, bool is_administrator);
    void *status_data;
    struct pauses *pauses;
    bool lets_users_pause;
    json_t *(*readings)(void *data);
    void *readings_data;
    int is_stopping;
};

struct exchange {
    const struct service *service;
    struct client *client;
    uint32_t uid;
    uint32_t pid;                  /* 0 if it is not known */
    bool is_local;                 /* the kernel named the caller */
    const char *const *parameters; /* NAME=VALUE */

    /* The reply. */
    unsigned status;
    const char *allowed; /* the methods, with status 405 */
    const struct format *format;
    json_t *body;
};

typedef json_t *route_function(const struct exchange *exchange, GError **error);

#define ROUTE_PARAMETERS_MAX 3

/* An address other than a view's. */
struct route {
    const char *name, *summary;
    route_function *serve;
    struct route_parameter {
        const char *name, *summary;
    } parameters[ROUTE_PARAMETERS_MAX + 1]; /* ends with one that has no name */
    bool is_post;
};

/* Ends with a row that has no name. */
extern const struct route routes[];

/* Whether it takes POST, instead of GET and HEAD. */
bool routes_is_post(const char *path);
/* A parameter's last value, or NULL. */
const char *routes_value(const struct exchange *exchange, const char *name);
bool routes_is_administrator(const struct exchange *exchange);

void routes_serve(struct exchange *exchange, const char *path);
/* Replies with { "error": message }. */
void routes_refuse(struct exchange *exchange, unsigned status, const char *message);
