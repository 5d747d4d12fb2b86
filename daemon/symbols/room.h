/* Shares out the memory that names may take, so that one owner's files leave room for others'. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct room;

struct room *room_new(size_t size_bytes);
/* It lasts until its last share is closed. */
void room_unref(struct room *room);

/* What one file holds. Any thread may call these. */
struct share {
    struct room *room;
    uint32_t owner;
    size_t size_bytes;
};

void share_open(struct share *share, struct room *room, uint32_t owner);
void share_close(struct share *share);
size_t share_size_bytes(const struct share *share);

/* An owner's files get half of the room. False if that many bytes are not to be had. */
bool share_take(struct share *share, size_t size_bytes);
/* The same for detail, which stops at half of each limit so that it never costs a symbol table. */
bool share_take_spare(struct share *share, size_t size_bytes);
void share_give_back(struct share *share, size_t size_bytes);
