/* The packed columns give back what went in, and refuse what is damaged. */
#include "unit.h"

#include "model/each.h"
#include "store/packing.h"

static int64_t of_any_size(GRand *random, int most_bits)
{
    uint64_t bits = (uint64_t)g_rand_int(random) << 32 | g_rand_int(random);

    return bits >> g_rand_int_range(random, 64 - most_bits, 64);
}

static GArray *random_frames(GRand *random, uint32_t first_frame)
{
    GArray *frames = g_array_new(FALSE, FALSE, sizeof(struct tree_frame));

    for (int i = 0, count = g_rand_int_range(random, 1, 300); i < count; i++) {
        uint32_t near = of_any_size(random, 20) % (first_frame + i);
        struct tree_frame frame = { i % 3 ? first_frame + i - 1 - near : near,
                                    of_any_size(random, 32) };

        g_array_append_val(frames, frame);
    }
    return frames;
}

/* With a period, every sample has that amount. */
static GArray *random_shares(GRand *random, int64_t period, struct stack_share *sum)
{
    GArray *shares = g_array_new(FALSE, FALSE, sizeof(struct stack_share));
    int frame_bits = g_rand_int_range(random, 1, 31), sample_bits = g_rand_int_range(random, 1, 24);

    *sum = (struct stack_share){ 0 };
    for (int i = 0, count = g_rand_int_range(random, 1, 200); i < count; i++) {
        struct stack_share share = { TREE_FIRST_FRAME + of_any_size(random, frame_bits),
                                     1 + of_any_size(random, sample_bits) };

        share.amount = share.samples * (period ? period : of_any_size(random, 24));
        share.energy_uj = share.samples * of_any_size(random, 20);
        g_array_append_val(shares, share);
        sum->samples += share.samples;
        sum->amount += share.amount;
        sum->energy_uj += share.energy_uj;
    }
    return shares;
}

static void test_a_tree_comes_back_piece_by_piece(void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(GArray) tree = g_array_new(FALSE, TRUE, sizeof(struct tree_frame));

    g_array_set_size(tree, TREE_FIRST_FRAME);
    for (int i = 0; i < 200; i++) {
        uint32_t first = tree->len;
        g_autoptr(GArray) frames = random_frames(random, first);
        g_autoptr(GBytes) packed = packing_write_piece(frames, first);
        size_t size_bytes;
        const void *data = g_bytes_get_data(packed, &size_bytes);

        assert_false(packing_read_tree(tree, first + 1, data, size_bytes));
        assert_false(packing_read_tree(tree, first, data, size_bytes - 1));
        assert_true(packing_read_tree(tree, first, data, size_bytes));
        assert_int_equal(tree->len, first + frames->len);
        assert_memory_equal(&g_array_index(tree, struct tree_frame, first), frames->data,
                            frames->len * sizeof(struct tree_frame));
    }
}

static void test_samples_come_back_exactly_and_amounts_and_energies_add_up(void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(2);

    for (int i = 0; i < 1000; i++) {
        int64_t period = i % 2 ? 0 : 10101, amount = 0, energy_uj = 0;
        struct stack_share sum;
        g_autoptr(GArray) shares = random_shares(random, period, &sum);
        g_autoptr(GArray) read = g_array_new(FALSE, FALSE, sizeof(struct stack_share));
        g_autoptr(GBytes) packed = packing_write_shares(shares);
        const struct stack_share *written = (void *)shares->data;

        assert_true(packing_read_shares(read, sum.amount, sum.energy_uj,
                                        g_bytes_get_data(packed, NULL), g_bytes_get_size(packed)));
        assert_int_equal(read->len, shares->len);
        EACH (struct stack_share, share, read) {
            assert_int_equal(share->frame, written->frame);
            assert_int_equal(share->samples, written->samples);
            assert_near(share->amount, written->amount,
                        period ? 0 : 2 + (double)sum.amount / sum.samples / 256);
            sum.frame += share->samples;
            assert_near(share->energy_uj, written->energy_uj,
                        2 + (double)sum.energy_uj / sum.samples / 256);
            amount += share->amount;
            energy_uj += share->energy_uj;
            written++;
        }
        assert_int_equal(sum.frame, sum.samples);
        assert_int_equal(amount, sum.amount);
        assert_int_equal(energy_uj, sum.energy_uj);
    }
}

static void test_unsampled_time_has_no_shares(void **state)
{
    g_autoptr(GArray) shares = g_array_new(FALSE, FALSE, sizeof(struct stack_share));
    g_autoptr(GBytes) packed = packing_write_shares(shares);

    assert_int_equal(g_bytes_get_size(packed), 0);
    assert_true(packing_read_shares(shares, 5, 5, NULL, 0));
    assert_int_equal(shares->len, 0);
}

/* A copy of exactly its size, so that the sanitizer sees any read past it. */
static uint8_t *damage(GRand *random, GBytes *packed, size_t *size_bytes)
{
    const uint8_t *data = g_bytes_get_data(packed, size_bytes);

    if (g_rand_int_range(random, 0, 4) == 0)
        *size_bytes = 1 + g_rand_int(random) % *size_bytes;
    uint8_t *copy = memcpy(g_malloc(*size_bytes), data, *size_bytes);

    copy[of_any_size(random, 12) % *size_bytes] ^= 1 << g_rand_int_range(random, 0, 8);
    g_bytes_unref(packed);
    return copy;
}

static void test_a_damaged_tree_is_refused_or_has_no_cycle(void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(3);
    int refused = 0;

    for (int i = 0; i < 3000; i++) {
        uint32_t number = TREE_FIRST_FRAME + of_any_size(random, 30);
        g_autoptr(GArray) frames = random_frames(random, number);
        size_t size_bytes;
        g_autofree uint8_t *data = damage(random, packing_write_piece(frames, number), &size_bytes);

        g_array_set_size(frames, 0);
        if (!packing_read_piece(frames, number, data, size_bytes)) {
            assert_int_equal(frames->len, 0);
            refused++;
        }
        EACH (struct tree_frame, frame, frames)
            assert_true(frame->caller < number++);
    }
    assert_in_range(refused, 1000, 2999);
}

static void test_damaged_shares_are_refused_or_still_add_up(void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(4);
    int refused = 0;

    for (int i = 0; i < 3000; i++) {
        struct stack_share sum;
        g_autoptr(GArray) shares = random_shares(random, i % 2, &sum);
        size_t size_bytes;
        g_autofree uint8_t *data = damage(random, packing_write_shares(shares), &size_bytes);
        int64_t left = i % 3 ? sum.amount : INT64_MAX;
        uint32_t frame = TREE_FIRST_FRAME - 1;

        g_array_set_size(shares, 0);
        if (!packing_read_shares(shares, left, left, data, size_bytes)) {
            assert_int_equal(shares->len, 0);
            refused++;
            continue;
        }
        EACH (struct stack_share, share, shares) {
            assert_true(share->frame > frame && share->samples > 0 && share->amount >= 0);
            frame = share->frame;
            left -= share->amount;
        }
        assert_int_equal(left, 0);
    }
    assert_in_range(refused, 1000, 2999);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_tree_comes_back_piece_by_piece),
        cmocka_unit_test(test_samples_come_back_exactly_and_amounts_and_energies_add_up),
        cmocka_unit_test(test_unsampled_time_has_no_shares),
        cmocka_unit_test(test_a_damaged_tree_is_refused_or_has_no_cycle),
        cmocka_unit_test(test_damaged_shares_are_refused_or_still_add_up),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
