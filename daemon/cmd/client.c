#include "cmd/client.h"

#include <curl/curl.h>
#include <errno.h>
#include <string.h>

#include "endpoints.h"
#include "http/routes.h"

#define CONNECT_LIMIT_S 10L
/* A daemon gives up well before this. */
#define ANSWER_LIMIT_S 120L
#define ANSWER_MAX_BYTES (1 << 30)

G_DEFINE_AUTOPTR_CLEANUP_FUNC(CURL, curl_easy_cleanup)
typedef struct curl_slist CurlList;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CurlList, curl_slist_free_all)

static size_t receive(char *chunk, size_t one, size_t size_bytes, void *data)
{
    GString *body = data;

    g_string_append_len(body, chunk, size_bytes);
    return body->len > ANSWER_MAX_BYTES ? 0 : size_bytes;
}

static size_t receive_header(char *line, size_t one, size_t size_bytes, void *data)
{
    static const char start[] = NOTES_HEADER ":";
    json_t **notes = data;

    if (!*notes && size_bytes >= strlen(start) &&
        g_ascii_strncasecmp(line, start, strlen(start)) == 0)
        *notes = json_loadb(line + strlen(start), size_bytes - strlen(start), 0, NULL);
    return size_bytes;
}

static char *address_of(const char *base, const char *name, const char *const *parameters)
{
    GString *address = g_string_new(base);

    while (g_str_has_suffix(address->str, "/"))
        g_string_truncate(address, address->len - 1);
    g_string_append_printf(address, API_PREFIX "%s", name);
    for (const char *const *parameter = parameters; *parameter; parameter++) {
        g_string_append_c(address, parameter == parameters ? '?' : '&');
        g_string_append_uri_escaped(address, *parameter, "=,", false);
    }
    return g_string_free(address, false);
}

static bool add_token(CurlList **headers, GError **error)
{
    const char *token = g_getenv("PHASOR_TOKEN");
    g_autofree char *header = NULL;

    if (!token || !*token)
        return true;
    if (strpbrk(token, "\r\n"))
        return error_set(error, ERROR_INVALID, "PHASOR_TOKEN holds a line break");
    header = g_strconcat("Authorization: Bearer ", token, NULL);
    *headers = curl_slist_append(*headers, header);
    return true;
}

/* A proxy would reach its own loopback, and see the token. */
static void bypass_proxy_for_loopback(CURL *curl)
{
    const char *listed = g_getenv("no_proxy") ? g_getenv("no_proxy") : g_getenv("NO_PROXY");
    g_autofree char *hosts = g_strconcat("localhost,127.0.0.1,::1,", listed, NULL);

    curl_easy_setopt(curl, CURLOPT_NOPROXY, g_strcmp0(listed, "*") == 0 ? listed : hosts);
}

enum errand {
    GET_ANSWER,
    GET_PROFILE,
    POST
};

static void explain_failure(CURL *curl, CURLcode result, const char *place, bool is_local,
                            enum errand errand, GError **error)
{
    long number = 0;

    curl_easy_getinfo(curl, CURLINFO_OS_ERRNO, &number);
    bool has_no_daemon = is_local && result == CURLE_COULDNT_CONNECT && number != EACCES;

    if (has_no_daemon && errand == POST && (number == ENOENT || number == ECONNREFUSED))
        error_set(error, ERROR_NOT_FOUND, "no daemon answers at %s", place);
    else if (has_no_daemon)
        error_set(error, ERROR_FAILED,
                  "no daemon answers at %s; start phasord, or give --db FILE or --url URL", place);
    else
        error_set(error, ERROR_FAILED, "%s: %s", place,
                  number ? g_strerror((int)number) : curl_easy_strerror(result));
}

/* NULL without the header that only phasor sends. */
static json_t *wrap_profile(const GString *body, json_t *notes)
{
    return notes ? json_pack("{s:o, s:{s:O}}", "profile",
                             json_stringn_nocheck(body->str, body->len), "quality", "notes", notes)
                 : NULL;
}

static json_t *read_answer(CURL *curl, const GString *body, bool is_profile, json_t *notes,
                           const char *place, GError **error)
{
    long status = 0;

    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    json_auto_t *answer = status == 200 && is_profile ? wrap_profile(body, notes)
                                                      : json_loadb(body->str, body->len, 0, NULL);
    const char *message = json_string_value(json_object_get(answer, "error"));

    if (status == 200 && json_is_object(answer))
        return json_incref(answer);
    if (!message)
        error_set(error, ERROR_FAILED, "%s: not phasor's answer (HTTP status %ld)", place, status);
    else if (status == 401)
        error_set(error, ERROR_DENIED, "%s: %s, to put in PHASOR_TOKEN", place, message);
    else
        error_set(error, status == 400 ? ERROR_INVALID : ERROR_FAILED, "%s", message);
    return NULL;
}

static json_t *ask(const char *url, const char *name, const char *const *parameters,
                   enum errand errand, GError **error)
{
    g_autofree char *socket_path = g_build_filename(endpoints_run_dir(), API_SOCKET_NAME, NULL);
    g_autofree char *address = address_of(url ? url : "http://localhost", name, parameters);
    const char *place = url ? url : socket_path;
    g_autoptr(GString) body = g_string_new(NULL);
    g_autoptr(CurlList) headers = NULL;
    g_autoptr(CURL) curl = curl_easy_init();
    json_auto_t *notes = NULL;
    CURLcode result;

    if (url && !add_token(&headers, error))
        return NULL;
    if (!url)
        curl_easy_setopt(curl, CURLOPT_UNIX_SOCKET_PATH, socket_path);
    if (errand == POST)
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, "");
    bypass_proxy_for_loopback(curl);
    curl_easy_setopt(curl, CURLOPT_URL, address);
#if LIBCURL_VERSION_NUM >= 0x075500
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
#else
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS, (long)(CURLPROTO_HTTP | CURLPROTO_HTTPS));
#endif
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_LIMIT_S);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, ANSWER_LIMIT_S);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, body);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, receive_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, &notes);
    result = curl_easy_perform(curl);
    if (result == CURLE_OK)
        return read_answer(curl, body, errand == GET_PROFILE, notes, place, error);
    explain_failure(curl, result, place, !url, errand, error);
    return NULL;
}

json_t *client_get(const char *url, const char *name, const char *const *parameters, GError **error)
{
    return ask(url, name, parameters, GET_ANSWER, error);
}

json_t *client_get_profile(const char *url, const char *name, const char *const *parameters,
                           GError **error)
{
    return ask(url, name, parameters, GET_PROFILE, error);
}

json_t *client_post(const char *name, const char *const *parameters, GError **error)
{
    return ask(NULL, name, parameters, POST, error);
}
