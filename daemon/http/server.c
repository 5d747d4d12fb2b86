#include "http/server.h"

#include <microhttpd.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "http/routes.h"

/* For the request line and the headers together. */
#define REQUEST_MAX_BYTES (32 * 1024)
/* Proxies refuse much longer headers. */
#define NOTES_MAX_BYTES 3000
#define INACTIVITY_LIMIT_S 30
/* Connections that were shut down count for libmicrohttpd until their threads have ended. */
#define CLOSING_CONNECTIONS 64

#if MHD_VERSION < 0x00097002
typedef int mhd_result;
#else
typedef enum MHD_Result mhd_result;
#endif

struct listener {
    struct http_server *server;
    struct MHD_Daemon *daemon;
    bool is_local;
};

struct http_server {
    struct service service;
    struct admission *admission;
    struct listener local, tcp;
};

static int fd_of(struct MHD_Connection *connection)
{
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

static struct client *client_of(struct MHD_Connection *connection)
{
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

static bool read_peer(struct MHD_Connection *connection, uint32_t *uid, uint32_t *pid,
                      GError **error)
{
    struct ucred peer;
    socklen_t size_bytes = sizeof peer;

    if (getsockopt(fd_of(connection), SOL_SOCKET, SO_PEERCRED, &peer, &size_bytes) < 0)
        return error_set_errno(error, "cannot tell who is calling");
    *uid = peer.uid;
    *pid = peer.pid;
    return true;
}

static bool read_token(const struct service *service, struct MHD_Connection *connection,
                       uint32_t *uid, GError **error)
{
    static const char scheme[] = "Bearer ";
    const char *header =
        MHD_lookup_connection_value(connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_AUTHORIZATION);

    if (!header || g_ascii_strncasecmp(header, scheme, strlen(scheme)) != 0)
        return error_set(error, ERROR_DENIED, "the request lacks Authorization: Bearer TOKEN");
    return token_verify(&service->key, header + strlen(scheme), g_get_real_time() / G_USEC_PER_SEC,
                        uid, error);
}

static void on_connection(void *data, struct MHD_Connection *connection, void **client,
                          enum MHD_ConnectionNotificationCode change)
{
    const struct listener *listener = data;
    uint32_t uid = ADMISSION_ANONYMOUS, pid;

    if (change == MHD_CONNECTION_NOTIFY_STARTED) {
        if (listener->is_local)
            read_peer(connection, &uid, &pid, NULL);
        *client = admission_open(listener->server->admission, fd_of(connection), uid);
    } else {
        admission_close(*client);
    }
}

static void on_completed(void *data, struct MHD_Connection *connection, void **request,
                         enum MHD_RequestTerminationCode reason)
{
    admission_answer_sent(client_of(connection));
}

static mhd_result add_parameter(void *parameters, enum MHD_ValueKind kind, const char *name,
                                const char *value)
{
    /* A stray & gives a parameter without a name. */
    if (*name || value)
        g_ptr_array_add(parameters, g_strconcat(name, value ? "=" : NULL, value, NULL));
    return MHD_YES;
}

/* libmicrohttpd would end a value at %00, and so answer another question than the one asked. */
static size_t unescape(void *data, struct MHD_Connection *connection, char *text)
{
    size_t size_bytes = MHD_http_unescape(text);

    for (size_t i = 0; i < size_bytes; i++) {
        if (!text[i])
            text[i] = '\xff';
    }
    return size_bytes;
}

static char *notes_for_header(const json_t *quality)
{
    json_auto_t *notes = json_copy(json_object_get(quality, "notes"));

    while (json_dumpb(notes, NULL, 0, JSON_ENSURE_ASCII) > NOTES_MAX_BYTES)
        json_array_remove(notes, json_array_size(notes) - 1);
    return json_dumps(notes, JSON_ENSURE_ASCII);
}

static mhd_result send_reply(struct MHD_Connection *connection, struct exchange *exchange)
{
    const json_t *quality = json_object_get(exchange->body, "quality");
    bool is_truncated = json_is_true(json_object_get(quality, "truncated"));
    g_autofree char *notes = exchange->format->has_notes ? NULL : notes_for_header(quality);
    g_autoptr(GString) text = g_string_new(NULL);
    struct MHD_Response *response;
    mhd_result result;

    exchange->format->write(text, exchange->body);
    json_decref(exchange->body);
    response = MHD_create_response_from_buffer(text->len, text->str, MHD_RESPMEM_MUST_COPY);
    if (!response)
        return MHD_NO;
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, exchange->format->media_type);
    MHD_add_response_header(response, MHD_HTTP_HEADER_CACHE_CONTROL, "no-store");
    MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    if (is_truncated)
        MHD_add_response_header(response, "Phasor-Truncated", "true");
    if (notes)
        MHD_add_response_header(response, NOTES_HEADER, notes);
    if (exchange->status == MHD_HTTP_UNAUTHORIZED)
        MHD_add_response_header(response, MHD_HTTP_HEADER_WWW_AUTHENTICATE, "Bearer");
    if (exchange->status == MHD_HTTP_METHOD_NOT_ALLOWED)
        MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, exchange->allowed);
    result = MHD_queue_response(connection, exchange->status, response);
    MHD_destroy_response(response);
    return result;
}

/* False if it has refused the request. */
static bool admit(struct exchange *exchange, struct MHD_Connection *connection, const char *method,
                  bool is_post)
{
    g_autoptr(GError) error = NULL;

    if (exchange->is_local ? !read_peer(connection, &exchange->uid, &exchange->pid, &error)
                           : !read_token(exchange->service, connection, &exchange->uid, &error)) {
        g_autofree char *message =
            g_strconcat(error->message, "; `phasor token` on the node prints a token", NULL);

        routes_refuse(exchange, MHD_HTTP_UNAUTHORIZED, message);
        return false;
    }
    admission_set_user(exchange->client, exchange->uid);
    /* Any page can have a browser post to a socket that ssh forwards. */
    if (is_post &&
        MHD_lookup_connection_value(connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_ORIGIN)) {
        routes_refuse(exchange, MHD_HTTP_FORBIDDEN, "a web page may not pause or resume");
        return false;
    }
    if (is_post ? !strcmp(method, MHD_HTTP_METHOD_POST)
                : !strcmp(method, MHD_HTTP_METHOD_GET) || !strcmp(method, MHD_HTTP_METHOD_HEAD))
        return true;
    exchange->allowed = is_post ? "POST" : "GET, HEAD";
    routes_refuse(exchange, MHD_HTTP_METHOD_NOT_ALLOWED,
                  is_post ? "only POST is allowed" : "only GET and HEAD are allowed");
    return false;
}

/* Called once for the headers, once for each part of a body, and once at the end. A reply before
 * the end closes the connection, which suits a refusal. */
static mhd_result on_request(void *data, struct MHD_Connection *connection, const char *path,
                             const char *method, const char *version, const char *body,
                             size_t *body_bytes, void **has_begun)
{
    struct listener *listener = data;
    g_autoptr(GPtrArray) parameters = g_ptr_array_new_with_free_func(g_free);
    struct exchange exchange = {
        .service = &listener->server->service,
        .client = client_of(connection),
        .is_local = listener->is_local,
    };

    if (*body_bytes)
        return MHD_NO;
    if (!admit(&exchange, connection, method, routes_is_post(path)))
        return send_reply(connection, &exchange);
    if (!*has_begun) {
        *has_begun = listener;
        return MHD_YES;
    }
    MHD_get_connection_values(connection, MHD_GET_ARGUMENT_KIND, add_parameter, parameters);
    g_ptr_array_add(parameters, NULL);
    exchange.parameters = (const char *const *)parameters->pdata;
    routes_serve(&exchange, path);
    return send_reply(connection, &exchange);
}

/* Takes the descriptor over. */
static bool listen_on(struct listener *listener, int *fd, GError **error)
{
    /* With a thread for each connection a slow query delays no other. With the ITC channel the
     * listening thread needs no timeout to notice a stop. */
    const unsigned flags = MHD_USE_INTERNAL_POLLING_THREAD | MHD_USE_THREAD_PER_CONNECTION |
                           MHD_USE_POLL | MHD_USE_ITC;

    if (*fd < 0)
        return true;
    /* clang-format off */
    listener->daemon = MHD_start_daemon(
        flags, 0, NULL, NULL, on_request, listener,
        MHD_OPTION_LISTEN_SOCKET, *fd,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)(ADMISSION_MAX_CONNECTIONS + CLOSING_CONNECTIONS),
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)INACTIVITY_LIMIT_S,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)REQUEST_MAX_BYTES,
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, listener,
        MHD_OPTION_NOTIFY_COMPLETED, on_completed, NULL,
        MHD_OPTION_UNESCAPE_CALLBACK, unescape, NULL,
        MHD_OPTION_END);
    /* clang-format on */
    /* libmicrohttpd closes it when it fails, too. */
    *fd = -1;
    return listener->daemon || error_set_errno(error, "cannot start the HTTP server");
}

struct http_server *http_server_start(const struct http_settings *settings, GError **error)
{
    struct http_server *server = g_new0(struct http_server, 1);
    int unix_fd = settings->unix_fd, tcp_fd = settings->tcp_fd;

    server->service = (struct service){
        .store_path = g_strdup(settings->store_path),
        .admin_group = g_strdup(settings->admin_group),
        .status = settings->status,
        .status_data = settings->status_data,
        .pauses = settings->pauses,
        .lets_users_pause = settings->lets_users_pause,
        .readings = settings->readings,
        .readings_data = settings->readings_data,
    };
    server->admission = admission_new();
    server->local = (struct listener){ .server = server, .is_local = true };
    server->tcp = (struct listener){ .server = server };
    if (token_key_load(&server->service.key, settings->key_path, error) &&
        listen_on(&server->local, &unix_fd, error) && listen_on(&server->tcp, &tcp_fd, error))
        return server;
    if (unix_fd >= 0)
        close(unix_fd);
    if (tcp_fd >= 0)
        close(tcp_fd);
    http_server_stop(server);
    return NULL;
}

void http_server_stop(struct http_server *server)
{
    g_atomic_int_set(&server->service.is_stopping, true);
    admission_stop(server->admission);
    g_clear_pointer(&server->local.daemon, MHD_stop_daemon);
    g_clear_pointer(&server->tcp.daemon, MHD_stop_daemon);
    admission_free(server->admission);
    g_free(server->service.store_path);
    g_free(server->service.admin_group);
    g_free(server);
}
