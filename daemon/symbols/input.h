/* Reads untrusted little-endian bytes. Past their end it gives zeros, and remembers having failed.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct input {
    const uint8_t *at;
    size_t left_bytes;
    bool has_failed;
};

/* The next bytes, as an input of their own. */
static inline struct input input_take(struct input *input, uint64_t size_bytes)
{
    struct input part = { input->at, size_bytes, input->has_failed };

    if (size_bytes > input->left_bytes)
        return *input = (struct input){ .has_failed = true };
    if (size_bytes)
        input->at += size_bytes;
    input->left_bytes -= size_bytes;
    return part;
}

static inline struct input input_from(struct input whole, uint64_t offset_bytes)
{
    input_take(&whole, offset_bytes);
    return whole;
}

static inline uint64_t input_fixed(struct input *input, size_t size_bytes)
{
    struct input part = input_take(input, size_bytes);
    uint64_t value = 0;

    while (part.left_bytes)
        value = value << 8 | part.at[--part.left_bytes];
    return value;
}

/* LEB128. */
static inline uint64_t input_varying(struct input *input, bool is_signed)
{
    uint64_t value = 0, byte = 0x80;
    unsigned shift = 0;

    for (; byte & 0x80 && shift < 64; shift += 7) {
        byte = input_fixed(input, 1);
        value |= (byte & 0x7f) << shift;
    }
    return is_signed && byte & 0x40 && shift < 64 ? value | UINT64_MAX << shift : value;
}

static inline const char *input_string(struct input *input)
{
    size_t length = input->left_bytes ? strnlen((const char *)input->at, input->left_bytes) : 0;

    return (const char *)input_take(input, length + 1).at ?: "";
}
