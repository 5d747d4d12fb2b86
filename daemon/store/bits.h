/* Columns of numbers as strings of bits, in which small numbers are short. docs/store.md has the
 * format. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* Every number is below this. */
#define BITS_LIMIT (UINT64_C(1) << 54)

struct bit_writer {
    GByteArray *bytes;
    uint64_t pending;
    unsigned pending_bits;
};

void bits_start(struct bit_writer *writer);
void bits_put_number(struct bit_writer *writer, uint64_t number);
void bits_put_column(struct bit_writer *writer, const uint64_t *numbers, size_t count);
GBytes *bits_finish(struct bit_writer *writer);

struct bit_reader {
    const uint8_t *data;
    size_t size_bytes, at_bits;
    bool is_damaged; /* what was read means nothing */
};

uint64_t bits_take_number(struct bit_reader *reader);
/* The caller frees it, and checks bits_end_well() before using it. */
uint64_t *bits_take_column(struct bit_reader *reader, size_t count);
/* Whether nothing was damaged, and nothing but padding is left. */
bool bits_end_well(const struct bit_reader *reader);
