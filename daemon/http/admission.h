/* Shares connections and queries out between users, so that none can keep the others waiting. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define ADMISSION_MAX_CONNECTIONS 256
#define ADMISSION_MAX_RUNNING 8
/* A user's turn lasts until the answer is sent, which bounds the memory that slow readers hold. */
#define ADMISSION_MAX_TURNS_PER_USER 3
#define ADMISSION_MAX_WAITING_PER_USER 64

/* The user of a TCP connection that has shown no token. */
#define ADMISSION_ANONYMOUS UINT32_MAX

struct client;

struct admission *admission_new(void);
void admission_free(struct admission *admission);

/* Past the limit it shuts down the oldest connection of the user who has the most, unless that
 * one's query runs. Clients that are idle or slow therefore need no timer. */
struct client *admission_open(struct admission *admission, int fd, uint32_t uid);
/* Before the descriptor is closed. */
void admission_close(struct client *client);

void admission_set_user(struct client *client, uint32_t uid);

/* Waits for a turn. False if the user has too many waiting, or none came in time. */
bool admission_begin_query(struct client *client, int64_t patience_ms);
void admission_end_query(struct client *client);
/* Ends the turn, if the client has one. */
void admission_answer_sent(struct client *client);

/* Refuses all that wait, now and later. */
void admission_stop(struct admission *admission);
