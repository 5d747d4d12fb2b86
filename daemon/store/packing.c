#include "store/packing.h"

#include "model/each.h"
#include "store/bits.h"

/* A row's amount is divided by weight, of which its mean sample has this much. */
#define SAMPLE_WEIGHT 256
/* A row's weights are then exact as doubles. */
#define ROW_SAMPLES_MAX (INT64_C(1) << 40)

/* What a row divides between its shares. Each may have a column of weights. */
enum quantity {
    AMOUNT,
    ENERGY,
    QUANTITIES
};

static int64_t *quantity_of(struct stack_share *share, enum quantity quantity)
{
    return quantity == AMOUNT ? &share->amount : &share->energy_uj;
}

static uint64_t fold_sign(int64_t number)
{
    return number < 0 ? -2 * number - 1 : 2 * number;
}

static int64_t unfold_sign(uint64_t number)
{
    return (int64_t)(number >> 1) ^ -(int64_t)(number & 1);
}

GBytes *packing_write_piece(const GArray *frames, uint32_t first_frame)
{
    g_autofree uint64_t *callers = g_new(uint64_t, frames->len);
    g_autofree uint64_t *locations = g_new(uint64_t, frames->len);
    struct bit_writer writer;
    int64_t location = 0;

    for (guint i = 0; i < frames->len; i++) {
        const struct tree_frame *frame = &g_array_index(frames, struct tree_frame, i);

        /* The frame just before is the likeliest caller, and then one of the two roots. */
        uint32_t distance = first_frame + i - frame->caller;

        callers[i] = distance == 1                      ? 0
                     : frame->caller < TREE_FIRST_FRAME ? 1 + frame->caller
                                                        : 1 + (uint64_t)distance;
        locations[i] = fold_sign(frame->location - location);
        location = frame->location;
    }
    bits_start(&writer);
    bits_put_number(&writer, frames->len);
    bits_put_column(&writer, callers, frames->len);
    bits_put_column(&writer, locations, frames->len);
    return bits_finish(&writer);
}

bool packing_read_piece(GArray *frames, int64_t first_frame, const void *packed, size_t size_bytes)
{
    struct bit_reader reader = { packed, size_bytes };
    int64_t count = bits_take_number(&reader), location = 0;
    g_autofree uint64_t *callers = bits_take_column(&reader, count);
    g_autofree uint64_t *locations = bits_take_column(&reader, count);
    guint before = frames->len;

    if (!bits_end_well(&reader) || first_frame < TREE_FIRST_FRAME ||
        first_frame > INT32_MAX - count)
        return false;
    g_array_set_size(frames, before + count);
    for (int64_t i = 0; i < count; i++) {
        int64_t code = callers[i];
        int64_t caller = !code                      ? first_frame + i - 1
                         : code <= TREE_FIRST_FRAME ? code - 1
                                                    : first_frame + i - (code - 1);

        location += unfold_sign(locations[i]);
        if (caller < 0 || location < 0 || location > UINT32_MAX) {
            g_array_set_size(frames, before);
            return false;
        }
        g_array_index(frames, struct tree_frame, before + i) =
            (struct tree_frame){ caller, location };
    }
    return true;
}

bool packing_read_tree(GArray *frames, int64_t first_frame, const void *packed, size_t size_bytes)
{
    return first_frame == frames->len &&
           packing_read_piece(frames, first_frame, packed, size_bytes);
}

static int by_frame(const void *a, const void *b)
{
    const struct stack_share *x = a, *y = b;

    return (x->frame > y->frame) - (x->frame < y->frame);
}

void packing_sum_shares(GArray *shares)
{
    struct stack_share *sums = (void *)shares->data;
    guint count = 0;

    g_array_sort(shares, by_frame);
    EACH (struct stack_share, share, shares) {
        if (count && sums[count - 1].frame == share->frame) {
            sums[count - 1].samples += share->samples;
            sums[count - 1].amount += share->amount;
            sums[count - 1].energy_uj += share->energy_uj;
        } else {
            sums[count++] = *share;
        }
    }
    g_array_set_size(shares, count);
}

/* Where a part of one total ends in another. Rounding the ends, not the parts, keeps the sum. */
static int64_t end_in(int64_t total, int64_t end, int64_t old_total, double ratio)
{
    double scaled = end * ratio + 0.5;

    return end >= old_total || scaled >= (double)total ? total : (int64_t)scaled;
}

/* Gives how far each share's weight is from its samples', or NULL if none is. */
static uint64_t *excess_weights(const GArray *shares, enum quantity quantity)
{
    g_autofree uint64_t *excesses = g_new(uint64_t, shares->len);
    int64_t weight = 0, amount = 0, weight_so_far = 0, amount_so_far = 0;
    uint64_t *excess = excesses, any = 0;

    EACH (struct stack_share, share, shares) {
        weight += share->samples * SAMPLE_WEIGHT;
        amount += *quantity_of(share, quantity);
    }
    if (amount <= 0)
        return NULL;
    EACH (struct stack_share, share, shares) {
        int64_t from = weight_so_far;

        amount_so_far += MAX(*quantity_of(share, quantity), 0);
        weight_so_far = end_in(weight, amount_so_far, amount, (double)weight / amount);
        any |= *excess++ = fold_sign(weight_so_far - from - share->samples * SAMPLE_WEIGHT);
    }
    return any ? g_steal_pointer(&excesses) : NULL;
}

GBytes *packing_write_shares(GArray *shares)
{
    packing_sum_shares(shares);
    if (!shares->len)
        return g_bytes_new(NULL, 0);
    g_autofree uint64_t *gaps = g_new(uint64_t, shares->len);
    g_autofree uint64_t *samples = g_new(uint64_t, shares->len);
    g_autofree uint64_t *excesses = excess_weights(shares, AMOUNT);
    g_autofree uint64_t *energies = excess_weights(shares, ENERGY);
    struct bit_writer writer;
    uint32_t next_frame = TREE_FIRST_FRAME;

    for (guint i = 0; i < shares->len; i++) {
        const struct stack_share *share = &g_array_index(shares, struct stack_share, i);

        gaps[i] = share->frame - next_frame;
        samples[i] = share->samples - 1;
        next_frame = share->frame + 1;
    }
    bits_start(&writer);
    bits_put_number(&writer, shares->len - 1);
    bits_put_number(&writer, (excesses != NULL) << AMOUNT | (energies != NULL) << ENERGY);
    bits_put_column(&writer, gaps, shares->len);
    bits_put_column(&writer, samples, shares->len);
    if (excesses)
        bits_put_column(&writer, excesses, shares->len);
    if (energies)
        bits_put_column(&writer, energies, shares->len);
    return bits_finish(&writer);
}

/* Gives the weight of them all, or 0 if they cannot be a row's. */
static int64_t fill_samples(struct stack_share *shares, size_t count, const uint64_t *gaps,
                            const uint64_t *samples)
{
    int64_t frame = TREE_FIRST_FRAME - 1, total = 0;

    for (size_t i = 0; i < count; i++) {
        frame += gaps[i] + 1;
        total += samples[i] + 1;
        if (frame > INT32_MAX || total > ROW_SAMPLES_MAX)
            return 0;
        shares[i] = (struct stack_share){ frame, samples[i] + 1 };
    }
    return total * SAMPLE_WEIGHT;
}

static bool fill_amounts(struct stack_share *shares, size_t count, const uint64_t *excesses,
                         int64_t weight, int64_t amount, enum quantity quantity)
{
    int64_t weight_so_far = 0, amount_so_far = 0;
    double ratio = (double)amount / weight;

    for (size_t i = 0; i < count; i++) {
        int64_t own = shares[i].samples * SAMPLE_WEIGHT + (excesses ? unfold_sign(excesses[i]) : 0);
        int64_t from = amount_so_far;

        weight_so_far += own;
        if (own < 0 || weight_so_far > weight)
            return false;
        amount_so_far = end_in(amount, weight_so_far, weight, ratio);
        *quantity_of(&shares[i], quantity) = amount_so_far - from;
    }
    return weight_so_far == weight;
}

bool packing_read_shares(GArray *shares, int64_t amount, int64_t energy_uj, const void *packed,
                         size_t size_bytes)
{
    if (!size_bytes)
        return true;
    struct bit_reader reader = { packed, size_bytes };
    size_t count = bits_take_number(&reader) + 1;
    uint64_t has_excesses = bits_take_number(&reader);
    g_autofree uint64_t *gaps = bits_take_column(&reader, count);
    g_autofree uint64_t *samples = bits_take_column(&reader, count);
    g_autofree uint64_t *excesses =
        has_excesses >> AMOUNT & 1 ? bits_take_column(&reader, count) : NULL;
    g_autofree uint64_t *energies =
        has_excesses >> ENERGY & 1 ? bits_take_column(&reader, count) : NULL;
    guint before = shares->len;

    if (!bits_end_well(&reader) || has_excesses >> QUANTITIES || amount < 0 || energy_uj < 0 ||
        count > INT32_MAX - before)
        return false;
    g_array_set_size(shares, before + count);
    struct stack_share *added = &g_array_index(shares, struct stack_share, before);
    int64_t weight = fill_samples(added, count, gaps, samples);

    if (weight && fill_amounts(added, count, excesses, weight, amount, AMOUNT) &&
        fill_amounts(added, count, energies, weight, energy_uj, ENERGY))
        return true;
    g_array_set_size(shares, before);
    return false;
}
