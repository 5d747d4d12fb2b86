#include "http/routes.h"

#include <microhttpd.h>
#include <string.h>

#include "http/access.h"
#include "http/openapi.h"
#include "http/pause_routes.h"
#include "model/units.h"
#include "query/query.h"
#include "query/times.h"
#include "store/file.h"

#define NS_PER_DAY (86400 * NS_PER_S)

const char *routes_value(const struct exchange *exchange, const char *name)
{
    const char *value = NULL;

    for (const char *const *text = exchange->parameters; *text; text++) {
        const char *equals = strchrnul(*text, '=');

        if (g_str_has_prefix(*text, name) && *text + strlen(name) == equals)
            value = equals + (*equals == '=');
    }
    return value;
}

bool routes_is_administrator(const struct exchange *exchange)
{
    return access_is_administrator(exchange->uid, exchange->service->admin_group);
}

static json_t *serve_status(const struct exchange *exchange, GError **error)
{
    const struct service *service = exchange->service;
    bool is_administrator = routes_is_administrator(exchange);
    json_t *body = service->status(service->status_data, is_administrator);
    json_auto_t *pauses = pauses_describe(service->pauses, exchange->uid, is_administrator);

    json_object_update(body, pauses);
    return body;
}

static json_t *serve_readings(const struct exchange *exchange, GError **error)
{
    const struct service *service = exchange->service;

    return service->readings ? service->readings(service->readings_data)
                             : json_pack("{s:[]}", "rows");
}

static json_t *serve_openapi(const struct exchange *exchange, GError **error)
{
    return openapi_describe();
}

static json_t *serve_token(const struct exchange *exchange, GError **error)
{
    const char *lifetime = routes_value(exchange, "lifetime");
    int64_t lifetime_ns = TOKEN_DEFAULT_LIFETIME_DAYS * NS_PER_DAY, expires_s;
    g_autofree char *token = NULL;
    g_autofree char *expires = NULL;

    /* Otherwise a stolen token could be renewed for ever. */
    if (!exchange->is_local) {
        error_set(error, ERROR_DENIED, "tokens are given out on the Unix socket only");
        return NULL;
    }
    if (lifetime && !times_parse_duration(lifetime, &lifetime_ns, error))
        return NULL;
    if (lifetime_ns < NS_PER_S || lifetime_ns > TOKEN_MAX_LIFETIME_DAYS * NS_PER_DAY) {
        error_set(error, ERROR_INVALID, "a token's lifetime is from 1s to %dd",
                  TOKEN_MAX_LIFETIME_DAYS);
        return NULL;
    }
    expires_s = (g_get_real_time() * NS_PER_US + lifetime_ns) / NS_PER_S;
    token = token_issue(&exchange->service->key, exchange->uid, expires_s);
    expires = times_format(expires_s * NS_PER_S);
    return json_pack("{s:s, s:I, s:s}", "token", token, "uid", (json_int_t)exchange->uid, "expires",
                     expires);
}

const struct route routes[] = {
    { "status", "Each source, why one is missing, and the daemon's own cost",
      .serve = serve_status },
    { "readings", "Each energy meter's latest reading, of which there is one a second",
      .serve = serve_readings },
    { "openapi.json", "This API's description", .serve = serve_openapi },
    { "token", "A token for the caller; on the Unix socket only", serve_token,
      .parameters = { { "lifetime", "how long it is valid, such as 8h or 90d" } } },
    { "pause", "Close the hardware counters and release the GPUs; on the Unix socket only",
      pause_routes_pause, .is_post = true,
      .parameters = { { "for", "how long at most, such as 90s or 8h" },
                      { "name", "tells it from the caller's other pauses" },
                      { "until", "exit: it ends with the calling process" } } },
    { "resume", "End the caller's pause; on the Unix socket only", pause_routes_resume,
      .is_post = true,
      .parameters = { { "name", "the one of this name" },
                      { "all", "true: everyone's, for an administrator" } } },
    { 0 },
};

bool routes_is_post(const char *path)
{
    for (const struct route *route = routes; route->name; route++) {
        if (route->is_post && g_str_has_prefix(path, API_PREFIX) &&
            strcmp(path + strlen(API_PREFIX), route->name) == 0)
            return true;
    }
    return false;
}

void routes_refuse(struct exchange *exchange, unsigned status, const char *message)
{
    g_autofree char *text = g_utf8_make_valid(message, -1);

    exchange->status = status;
    exchange->format = &formats[FORMAT_JSON];
    exchange->body = json_pack("{s:s}", "error", text);
}

static void reply(struct exchange *exchange, json_t *body, const GError *error)
{
    static const unsigned statuses[] = {
        [ERROR_FAILED] = MHD_HTTP_INTERNAL_SERVER_ERROR, [ERROR_INVALID] = MHD_HTTP_BAD_REQUEST,
        [ERROR_NOT_FOUND] = MHD_HTTP_NOT_FOUND,          [ERROR_DENIED] = MHD_HTTP_FORBIDDEN,
        [ERROR_FULL] = MHD_HTTP_INTERNAL_SERVER_ERROR,
    };

    exchange->status = MHD_HTTP_OK;
    exchange->body = body;
    if (error)
        routes_refuse(exchange, statuses[error->code], error->message);
}

static json_t *run_route(const struct exchange *exchange, const struct route *route, GError **error)
{
    const char *names[ROUTE_PARAMETERS_MAX + 1] = { 0 };

    for (size_t i = 0; i < ROUTE_PARAMETERS_MAX; i++)
        names[i] = route->parameters[i].name;
    for (const char *const *text = exchange->parameters; *text; text++) {
        g_autofree char *name = g_strndup(*text, strcspn(*text, "="));

        if (!g_strv_contains(names, name)) {
            error_set_unknown(error, "parameter", name, names);
            return NULL;
        }
    }
    return route->serve(exchange, error);
}

static json_t *run_query(const struct exchange *exchange, const struct request *request,
                         GError **error)
{
    const struct service *service = exchange->service;
    struct caller caller = {
        .is_administrator = routes_is_administrator(exchange),
        .uid = exchange->uid,
        .time_limit_ms = QUERY_TIME_LIMIT_MS,
        .cancelled = &service->is_stopping,
    };
    g_autoptr(sqlite3) db = store_open_to_read(service->store_path, error);

    if (db)
        return query_answer(db, request, &caller, error);
    /* Whatever is wrong with the store, the caller did not cause it. */
    (*error)->code = ERROR_FAILED;
    return NULL;
}

static void serve_view(struct exchange *exchange, const struct view *view)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Request) request =
        request_parse(view, exchange->parameters, g_get_real_time() * NS_PER_US, &error);
    json_t *answer = NULL;

    if (request) {
        if (!admission_begin_query(exchange->client, QUERY_TIME_LIMIT_MS)) {
            routes_refuse(exchange, MHD_HTTP_TOO_MANY_REQUESTS,
                          "too many queries at once; try again later");
            return;
        }
        answer = run_query(exchange, request, &error);
        admission_end_query(exchange->client);
        if (request->format)
            exchange->format = request->format;
    }
    reply(exchange, answer, error);
}

void routes_serve(struct exchange *exchange, const char *path)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    g_autoptr(GError) error = NULL;
    const char *name;

    exchange->format = &formats[FORMAT_JSON];
    if (!g_str_has_prefix(path, API_PREFIX)) {
        routes_refuse(exchange, MHD_HTTP_NOT_FOUND,
                      "no such address; " API_PREFIX "openapi.json lists them");
        return;
    }
    name = path + strlen(API_PREFIX);
    for (const struct view *const *view = views; *view; view++) {
        if (strcmp((*view)->name, name) == 0) {
            serve_view(exchange, *view);
            return;
        }
        g_ptr_array_add(names, (char *)(*view)->name);
    }
    for (const struct route *route = routes; route->name; route++) {
        if (strcmp(route->name, name) == 0) {
            json_t *body = run_route(exchange, route, &error);

            reply(exchange, body, error);
            return;
        }
        g_ptr_array_add(names, (char *)route->name);
    }
    g_ptr_array_add(names, NULL);
    error_set_unknown(&error, "view", name, (const char *const *)names->pdata);
    routes_refuse(exchange, MHD_HTTP_NOT_FOUND, error->message);
}
