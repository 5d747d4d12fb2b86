#include "http/admission.h"

#include <glib.h>
#include <sys/socket.h>

enum stage {
    STAGE_IDLE,
    STAGE_WAITING,
    STAGE_RUNNING,
    STAGE_SENDING,
};

struct client {
    struct admission *admission;
    int fd;
    uint32_t uid;
    enum stage stage;
    bool is_evicted;
};

struct admission {
    GMutex lock;
    GCond changed;
    GPtrArray *clients; /* the one that was active longest ago comes first */
    bool is_stopping;
};

struct census {
    unsigned at[STAGE_SENDING + 1];
    unsigned connections;
};

struct admission *admission_new(void)
{
    struct admission *admission = g_new0(struct admission, 1);

    g_mutex_init(&admission->lock);
    g_cond_init(&admission->changed);
    admission->clients = g_ptr_array_new();
    return admission;
}

void admission_free(struct admission *admission)
{
    g_mutex_clear(&admission->lock);
    g_cond_clear(&admission->changed);
    g_ptr_array_unref(admission->clients);
    g_free(admission);
}

/* Counts one user's clients, or with NULL everyone's. */
static struct census count(const struct admission *admission, const uint32_t *uid)
{
    struct census census = { 0 };

    for (size_t i = 0; i < admission->clients->len; i++) {
        const struct client *client = admission->clients->pdata[i];

        if (uid && client->uid != *uid)
            continue;
        census.at[client->stage]++;
        census.connections += !client->is_evicted;
    }
    return census;
}

static void evict_one(struct admission *admission)
{
    struct client *victim = NULL;
    unsigned most = 0;

    for (size_t i = 0; i < admission->clients->len; i++) {
        struct client *client = admission->clients->pdata[i];
        unsigned connections;

        if (client->is_evicted || client->stage == STAGE_RUNNING ||
            (victim && victim->uid == client->uid))
            continue;
        connections = count(admission, &client->uid).connections;
        if (connections > most) {
            victim = client;
            most = connections;
        }
    }
    if (!victim)
        return;
    victim->is_evicted = true;
    shutdown(victim->fd, SHUT_RDWR);
    g_cond_broadcast(&admission->changed);
}

struct client *admission_open(struct admission *admission, int fd, uint32_t uid)
{
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&admission->lock);
    struct client *client = g_new(struct client, 1);

    *client = (struct client){ .admission = admission, .fd = fd, .uid = uid };
    g_ptr_array_add(admission->clients, client);
    if (count(admission, NULL).connections > ADMISSION_MAX_CONNECTIONS)
        evict_one(admission);
    return client;
}

void admission_close(struct client *client)
{
    struct admission *admission = client->admission;
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&admission->lock);

    g_ptr_array_remove(admission->clients, client);
    g_cond_broadcast(&admission->changed);
    g_free(client);
}

void admission_set_user(struct client *client, uint32_t uid)
{
    struct admission *admission = client->admission;
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&admission->lock);

    client->uid = uid;
    g_ptr_array_remove(admission->clients, client);
    g_ptr_array_add(admission->clients, client);
}

static bool may_run(const struct client *client)
{
    struct census own = count(client->admission, &client->uid);

    return own.at[STAGE_RUNNING] + own.at[STAGE_SENDING] < ADMISSION_MAX_TURNS_PER_USER &&
           count(client->admission, NULL).at[STAGE_RUNNING] < ADMISSION_MAX_RUNNING;
}

bool admission_begin_query(struct client *client, int64_t patience_ms)
{
    struct admission *admission = client->admission;
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&admission->lock);
    int64_t deadline_us = g_get_monotonic_time() + patience_ms * G_TIME_SPAN_MILLISECOND;

    if (count(admission, &client->uid).at[STAGE_WAITING] >= ADMISSION_MAX_WAITING_PER_USER)
        return false;
    client->stage = STAGE_WAITING;
    while (!admission->is_stopping && !client->is_evicted) {
        if (may_run(client)) {
            client->stage = STAGE_RUNNING;
            return true;
        }
        if (!g_cond_wait_until(&admission->changed, &admission->lock, deadline_us))
            break;
    }
    client->stage = STAGE_IDLE;
    return false;
}

static void move_to(struct client *client, enum stage stage)
{
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&client->admission->lock);

    client->stage = stage;
    g_cond_broadcast(&client->admission->changed);
}

void admission_end_query(struct client *client)
{
    move_to(client, STAGE_SENDING);
}

void admission_answer_sent(struct client *client)
{
    move_to(client, STAGE_IDLE);
}

void admission_stop(struct admission *admission)
{
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&admission->lock);

    admission->is_stopping = true;
    g_cond_broadcast(&admission->changed);
}
