#include "unit.h"

#include <arpa/inet.h>
#include <errno.h>
#include <glib/gstdio.h>
#include <grp.h>
#include <poll.h>
#include <pwd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "cmd/client.h"
#include "http/access.h"
#include "http/routes.h"
#include "query_store.h"

#define ALICE 61000
#define BOB 61001
#define FAR_FUTURE_S (INT64_C(1) << 32)

struct fixture {
    char *dir, *store_path, *key_path;
    struct sockaddr_un local;
    struct sockaddr_in tcp;
    struct http_server *server;
    struct pauses *pauses;
    struct token_key key;
};

static json_t *status(void *data, bool is_administrator)
{
    return json_pack("{s:s}", "node", data);
}

static int listen_at(void *address, socklen_t size_bytes)
{
    int fd = socket(((struct sockaddr *)address)->sa_family, SOCK_STREAM, 0);

    assert_return_code(bind(fd, address, size_bytes), errno);
    assert_return_code(listen(fd, SOMAXCONN), errno);
    getsockname(fd, address, &size_bytes);
    return fd;
}

static void start(struct fixture *fixture)
{
    struct http_settings settings = { .store_path = fixture->store_path,
                                      .key_path = fixture->key_path,
                                      .status = status,
                                      .status_data = "n1",
                                      .pauses = fixture->pauses };

    unlink(fixture->local.sun_path);
    fixture->tcp = (struct sockaddr_in){ AF_INET, 0, { htonl(INADDR_LOOPBACK) }, { 0 } };
    settings.unix_fd = listen_at(&fixture->local, sizeof fixture->local);
    settings.tcp_fd = listen_at(&fixture->tcp, sizeof fixture->tcp);
    fixture->server = http_server_start(&settings, NULL);
    assert_non_null(fixture->server);
    assert_true(token_key_load(&fixture->key, fixture->key_path, NULL));
}

/* Alice, Bob and whoever runs the test have a job and a process each. */
static int set_up(void **state)
{
    struct fixture *fixture = *state = g_new0(struct fixture, 1);
    g_autoptr(sqlite3) db = NULL;

    fixture->dir = g_dir_make_tmp("phasor-http-XXXXXX", NULL);
    fixture->store_path = g_build_filename(fixture->dir, "store", NULL);
    fixture->key_path = g_build_filename(fixture->dir, "key", NULL);
    fixture->local.sun_family = AF_UNIX;
    g_snprintf(fixture->local.sun_path, sizeof fixture->local.sun_path, "%s/api.sock",
               fixture->dir);
    g_setenv("PHASOR_RUN_DIR", fixture->dir, true);
    db = query_store_new(fixture->store_path, 10);
    query_store_run(
        db,
        "WITH u (id, uid, name) AS (VALUES (1, %d, 'alices'), (2, %d, 'bobs'),"
        "(3, %d, 'a&b=c +%%')) INSERT INTO job SELECT id, 1, name, 0, 'slurm', uid, NULL,"
        "NULL, NULL, NS(T0), NULL FROM u;"
        "INSERT INTO process SELECT id, 1, id, NULL, id, uid, NULL, 0, name, 0, 0, 0, 0 "
        "FROM job; INSERT INTO series SELECT id, id, 1, 0, '', 0 FROM job;"
        "INSERT INTO usage SELECT 1, T0, id, 0, 0, 1, NS(1), 0, 0, 0, 0 FROM job",
        ALICE, BOB, getuid());
    fixture->pauses = pauses_new("", NULL);
    start(fixture);
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;

    http_server_stop(fixture->server);
    pauses_free(fixture->pauses);
    unlink(fixture->local.sun_path);
    unlink(fixture->store_path);
    unlink(fixture->key_path);
    assert_return_code(rmdir(fixture->dir), errno);
    g_free(fixture->dir);
    g_free(fixture->store_path);
    g_free(fixture->key_path);
    g_free(fixture);
    return 0;
}

static int connect_to(const void *address, socklen_t size_bytes)
{
    int fd = socket(((const struct sockaddr *)address)->sa_family, SOCK_STREAM, 0);

    assert_return_code(connect(fd, address, size_bytes), errno);
    return fd;
}

/* Closes the connection, and gives the whole response. */
static char *talk(int fd, const char *request_line, const char *token)
{
    g_autofree char *request =
        g_strdup_printf("%s HTTP/1.0\r\n%s%s\r\n\r\n", request_line,
                        token ? "Authorization: Bearer " : "Accept: ", token ? token : "*/*");
    GString *response = g_string_new(NULL);
    char chunk[4096];

    send(fd, request, strlen(request), MSG_NOSIGNAL);
    for (ssize_t got; (got = read(fd, chunk, sizeof chunk)) > 0;)
        g_string_append_len(response, chunk, got);
    close(fd);
    return g_string_free(response, false);
}

static char *over_tcp(const struct fixture *fixture, const char *request_line, const char *token)
{
    return talk(connect_to(&fixture->tcp, sizeof fixture->tcp), request_line, token);
}

static void assert_reply(const struct fixture *fixture, const char *request_line, const char *token,
                         const char *code, const char *part)
{
    g_autofree char *response = over_tcp(fixture, request_line, token);

    assert_contains(response, part);
    assert_memory_equal(response + strlen("HTTP/1.1 "), code, 3);
}

static void test_tcp_needs_a_genuine_token_on_every_route(void **state)
{
    const struct fixture *fixture = *state;
    g_autofree char *token = token_issue(&fixture->key, ALICE, FAR_FUTURE_S);
    g_autofree char *expired = token_issue(&fixture->key, ALICE, 1);
    g_autofree char *foreign = token_issue(&(struct token_key){ 0 }, ALICE, FAR_FUTURE_S);
    g_autofree char *as_root = g_strconcat("0", strchr(token, '.'), NULL);
    json_auto_t *description = client_get(NULL, "openapi.json", (const char *[]){ NULL }, NULL);
    json_t *paths = json_object_get(description, "paths"), *value;
    const char *path;

    assert_non_null(json_object_get(paths, "/api/v1/usage"));
    assert_non_null(json_object_get(paths, "/api/v1/status"));
    json_object_foreach(paths, path, value)
    {
        bool is_post = json_object_get(value, "post");
        g_autofree char *line = g_strconcat(is_post ? "POST " : "GET ", path, NULL);

        assert_reply(fixture, line, NULL, "401", "WWW-Authenticate: Bearer");
        assert_reply(fixture, line, expired, "401", "expired");
        assert_reply(fixture, line, foreign, "401", "not from this daemon");
        assert_reply(fixture, line, as_root, "401", "not from this daemon");
        assert_reply(fixture, line, token,
                     is_post || g_str_has_suffix(path, "token") ? "403" : "200", "{");
    }
    assert_reply(fixture, "POST /elsewhere", NULL, "401", "error");
    for (size_t length = 0; length < strlen(token); length++) {
        g_autofree char *start = g_strndup(token, length);

        assert_reply(fixture, "GET /api/v1/status", start, "401", "error");
    }
}

static void test_token_decides_what_is_seen(void **state)
{
    const struct fixture *fixture = *state;
    g_autofree char *alice = token_issue(&fixture->key, ALICE, FAR_FUTURE_S);
    g_autofree char *root = token_issue(&fixture->key, 0, FAR_FUTURE_S);
    g_autofree char *response = over_tcp(fixture, "GET /api/v1/usage?by=job,app", alice);

    assert_contains(response, "alices");
    assert_null(strstr(response, "bobs"));
    assert_reply(fixture, "GET /api/v1/jobs?job=bobs", alice, "404", "no job");
    assert_reply(fixture, "GET /api/v1/jobs?job=bobs&", root, "200", "bobs");
}

static void test_token_from_the_socket_names_the_caller_and_outlives_a_restart(void **state)
{
    struct fixture *fixture = *state;
    json_auto_t *issued = client_get(NULL, "token", (const char *[]){ "lifetime=1h", NULL }, NULL);
    json_auto_t *answer = NULL;
    g_autoptr(GError) error = NULL;
    g_autofree char *url = NULL;
    GStatBuf key_status;

    assert_int_equal(json_integer_value(json_object_get(issued, "uid")), getuid());
    assert_null(client_get(NULL, "token", (const char *[]){ "lifetime=367d", NULL }, &error));
    assert_int_equal(error->code, ERROR_INVALID);
    g_stat(fixture->key_path, &key_status);
    assert_int_equal(key_status.st_mode & 0777, 0600);
    http_server_stop(fixture->server);
    start(fixture);
    url = g_strdup_printf("http://127.0.0.1:%d/", ntohs(fixture->tcp.sin_port));
    g_setenv("PHASOR_TOKEN", json_string_value(json_object_get(issued, "token")), true);
    answer = client_get(url, "jobs", (const char *[]){ "job=a&b=c +%", NULL }, NULL);
    assert_int_equal(json_array_size(json_object_get(answer, "rows")), 1);
}

static void test_key_that_others_can_read_is_refused(void **state)
{
    const struct fixture *fixture = *state;
    struct http_settings settings = { -1, -1, .key_path = fixture->key_path };
    g_autoptr(GError) error = NULL;

    g_chmod(fixture->key_path, 0640);
    assert_null(http_server_start(&settings, &error));
    assert_contains(error->message, "other users");
}

static void test_bad_requests_get_their_status_and_cause(void **state)
{
    const struct fixture *fixture = *state;
    g_autofree char *token = token_issue(&fixture->key, 0, FAR_FUTURE_S);
    g_autofree char *padding = g_strnfill(40000, 'x');
    g_autofree char *huge = g_strconcat("GET /api/v1/usage?app=", padding, NULL);
    g_autofree char *refusal = over_tcp(fixture, huge, token);

    assert_null(strstr(refusal, "200 OK"));
    assert_reply(fixture, "GET /api/v1/usgae", token, "404", "did you mean \\u201Cusage");
    assert_reply(fixture, "GET /api/v1/%ff", token, "404", "unknown view");
    assert_reply(fixture, "GET /api/v1/usage?by=x&format=csv", token, "400", "{\"error\": \"by:");
    assert_reply(fixture, "GET /api/v1/usage?job=bobs%00x", token, "400", "UTF-8");
    assert_reply(fixture, "GET /api/v1/status?x=1", token, "400", "unknown parameter");
    assert_reply(fixture, "GET /api/v1/pause", token, "405", "Allow: POST");
    assert_reply(fixture, "DELETE /api/v1/jobs", token, "405", "Allow: GET");
    assert_reply(fixture, "GET /api/v1/jobs?format=csv&limit=1", token, "200", "Truncated: true");
    assert_reply(fixture, "GET /api/v1/usage?from=2027-01-01T01:00:00+01:00", token, "200",
                 "\"samples\": 3");
    assert_return_code(truncate(fixture->store_path, 50), errno);
    assert_reply(fixture, "GET /api/v1/usage", token, "500", "error");
}

static void test_idle_connections_cannot_lock_others_out(void **state)
{
    const struct fixture *fixture = *state;
    g_autofree char *token = token_issue(&fixture->key, ALICE, FAR_FUTURE_S);
    int waiting = connect_to(&fixture->local, sizeof fixture->local);
    int idle[ADMISSION_MAX_CONNECTIONS + 20];
    g_autofree char *response = NULL;

    for (size_t i = 0; i < G_N_ELEMENTS(idle); i++)
        idle[i] = connect_to(&fixture->tcp, sizeof fixture->tcp);
    assert_reply(fixture, "GET /api/v1/jobs", token, "200", "alices");
    assert_int_equal(poll(&(struct pollfd){ idle[0], POLLIN, 0 }, 1, 20000), 1);
    response = talk(waiting, "GET /api/v1/status", NULL);
    assert_contains(response, "{\"node\": \"n1\"");
    for (size_t i = 0; i < G_N_ELEMENTS(idle); i++)
        close(idle[i]);
}

static void test_one_users_queries_leave_turns_for_others(void **state)
{
    struct admission *admission = admission_new();
    struct client *alices[ADMISSION_MAX_TURNS_PER_USER + 1];
    struct client *bobs = admission_open(admission, -1, BOB);

    for (size_t i = 0; i < G_N_ELEMENTS(alices); i++) {
        alices[i] = admission_open(admission, -1, ALICE);
        assert_int_equal(admission_begin_query(alices[i], 0), i < ADMISSION_MAX_TURNS_PER_USER);
    }
    assert_true(admission_begin_query(bobs, 0));
    admission_end_query(alices[0]);
    assert_false(admission_begin_query(alices[ADMISSION_MAX_TURNS_PER_USER], 0));
    admission_answer_sent(alices[0]);
    assert_true(admission_begin_query(alices[ADMISSION_MAX_TURNS_PER_USER], 0));
    for (size_t i = 0; i < G_N_ELEMENTS(alices); i++)
        admission_close(alices[i]);
    admission_close(bobs);
    admission_free(admission);
}

static void test_administrators_are_root_and_the_groups_members(void **state)
{
    const struct passwd *nobody = getpwnam("nobody");
    const char *group = getgrgid(nobody->pw_gid)->gr_name;

    assert_true(access_is_administrator(0, NULL));
    assert_true(access_is_administrator(nobody->pw_uid, group));
    assert_false(access_is_administrator(nobody->pw_uid, NULL));
    assert_false(access_is_administrator(nobody->pw_uid, "root"));
    assert_false(access_is_administrator(nobody->pw_uid, "no-such-group"));
    assert_false(access_is_administrator(ALICE, group));
}

#define server_test(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        server_test(test_tcp_needs_a_genuine_token_on_every_route),
        server_test(test_token_decides_what_is_seen),
        server_test(test_token_from_the_socket_names_the_caller_and_outlives_a_restart),
        server_test(test_key_that_others_can_read_is_refused),
        server_test(test_bad_requests_get_their_status_and_cause),
        server_test(test_idle_connections_cannot_lock_others_out),
        cmocka_unit_test(test_one_users_queries_leave_turns_for_others),
        cmocka_unit_test(test_administrators_are_root_and_the_groups_members),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
