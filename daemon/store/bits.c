#include "store/bits.h"

#include <string.h>

#define NUMBER_BITS 54

static unsigned length_bits(uint64_t number)
{
    return number ? 64 - __builtin_clzll(number) : 0;
}

static uint64_t low_bits(uint64_t number, unsigned count)
{
    return number & ((UINT64_C(1) << count) - 1);
}

void bits_start(struct bit_writer *writer)
{
    *writer = (struct bit_writer){ g_byte_array_new() };
}

static void put(struct bit_writer *writer, uint64_t bits, unsigned count)
{
    if (writer->pending_bits + count >= 64) {
        uint64_t bytes = GUINT64_TO_LE(writer->pending);

        g_byte_array_append(writer->bytes, (const uint8_t *)&bytes, writer->pending_bits / 8);
        writer->pending >>= writer->pending_bits / 8 * 8;
        writer->pending_bits %= 8;
    }
    writer->pending |= bits << writer->pending_bits;
    writer->pending_bits += count;
}

/* An exponential Golomb code, with its low bits first. */
static void put_code(struct bit_writer *writer, uint64_t number, unsigned order)
{
    uint64_t biased = number + (UINT64_C(1) << order);
    unsigned width = length_bits(biased >> 1);

    g_assert(number < BITS_LIMIT);
    put(writer, UINT64_C(1) << (width - order), width - order + 1);
    put(writer, low_bits(biased, width), width);
}

void bits_put_number(struct bit_writer *writer, uint64_t number)
{
    put_code(writer, number, 0);
}

static size_t cost_bits(const uint64_t *numbers, size_t count, unsigned order)
{
    size_t bits = 0;

    for (size_t i = 0; i < count; i++)
        bits += 2 * length_bits(numbers[i] + (UINT64_C(1) << order)) - order - 1;
    return bits;
}

/* A few of the numbers are enough to choose by. */
static unsigned best_order(const uint64_t *numbers, size_t count)
{
    uint64_t some[64];
    size_t taken = MIN(count, G_N_ELEMENTS(some)), least_bits = SIZE_MAX;
    unsigned best = 0;

    for (size_t i = 0; i < taken; i++)
        some[i] = numbers[i * count / taken];
    for (unsigned order = 0; order < NUMBER_BITS && order <= best + 3; order++) {
        size_t bits = cost_bits(some, taken, order);

        if (bits < least_bits) {
            least_bits = bits;
            best = order;
        }
    }
    return best;
}

void bits_put_column(struct bit_writer *writer, const uint64_t *numbers, size_t count)
{
    unsigned order = best_order(numbers, count);

    bits_put_number(writer, order);
    for (size_t i = 0; i < count; i++)
        put_code(writer, numbers[i], order);
}

GBytes *bits_finish(struct bit_writer *writer)
{
    uint64_t bytes = GUINT64_TO_LE(writer->pending);

    g_byte_array_append(writer->bytes, (const uint8_t *)&bytes, (writer->pending_bits + 7) / 8);
    return g_byte_array_free_to_bytes(writer->bytes);
}

/* The next 57 bits or more, with zeros past the end. */
static inline uint64_t peek(const struct bit_reader *reader)
{
    size_t at_bytes = reader->at_bits / 8;
    uint64_t bytes = 0;

    if (at_bytes + sizeof bytes <= reader->size_bytes)
        memcpy(&bytes, reader->data + at_bytes, sizeof bytes);
    else if (at_bytes < reader->size_bytes)
        memcpy(&bytes, reader->data + at_bytes, reader->size_bytes - at_bytes);
    return GUINT64_FROM_LE(bytes) >> reader->at_bits % 8;
}

static inline uint64_t take_code(struct bit_reader *reader, unsigned order)
{
    uint64_t bits = peek(reader);
    unsigned zeros = __builtin_ctzll(bits | BITS_LIMIT << 1), width = zeros + order;

    if (width > NUMBER_BITS) {
        reader->is_damaged = true;
        return 0;
    }
    reader->at_bits += zeros + 1;
    bits = zeros + width < 57 ? bits >> (zeros + 1) : peek(reader);
    reader->at_bits += width;
    return (low_bits(bits, width) | UINT64_C(1) << width) - (UINT64_C(1) << order);
}

uint64_t bits_take_number(struct bit_reader *reader)
{
    return take_code(reader, 0);
}

uint64_t *bits_take_column(struct bit_reader *reader, size_t count)
{
    uint64_t order = bits_take_number(reader);
    struct bit_reader local = *reader; /* which the numbers cannot alias */

    if (local.is_damaged || order >= NUMBER_BITS || count > local.size_bytes * 8) {
        reader->is_damaged = true;
        return NULL;
    }
    uint64_t *numbers = g_new(uint64_t, count);

    for (size_t i = 0; i < count; i++)
        numbers[i] = take_code(&local, order);
    *reader = local;
    return numbers;
}

bool bits_end_well(const struct bit_reader *reader)
{
    return !reader->is_damaged && (reader->at_bits + 7) / 8 == reader->size_bytes && !peek(reader);
}
