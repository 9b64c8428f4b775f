/* A verdict follows the definition of its mode, however either side is cut into pieces. */
#include "common/base/buffer.h"
#include "tests/unit/property.h"
#include "worker/ops/judge/comparer.h"

#include <ctype.h>
#include <sys/param.h>

struct expected_text {
    struct slice bytes;
    size_t step;
};

static struct slice read_expected(void *context, uint64_t offset)
{
    const struct expected_text *pieces = context;
    if (offset >= pieces->bytes.size)
        return (struct slice){0};
    return (struct slice){pieces->bytes.data + offset, MIN(pieces->step, pieces->bytes.size - offset)};
}

static bool accepts_in_steps(enum compare_mode mode, double tolerance, struct slice output,
                             struct expected_text expected, size_t step)
{
    struct comparer comparer = {
        .mode = mode, .tolerance = tolerance, .expected = read_expected, .context = &expected};
    for (size_t at = 0; at < output.size; at += step)
        comparer_add(&comparer, (struct slice){output.data + at, MIN(step, output.size - at)});
    return comparer_accepts(&comparer);
}

static bool accepts(enum compare_mode mode, double tolerance, struct slice output, struct slice expected)
{
    bool whole =
        accepts_in_steps(mode, tolerance, output, (struct expected_text){expected, 1 << 20}, 1 << 20);
    for (size_t step = 0; step < 9; step++)
        assert_property(whole == accepts_in_steps(mode, tolerance, output,
                                                  (struct expected_text){expected, 1 + step / 3},
                                                  1 + step % 3));
    return whole;
}

static void drop_last_spaces(struct buffer *text, bool within_line)
{
    while (text->size > 0 && isspace(text->data[text->size - 1]) &&
           !(within_line && text->data[text->size - 1] == '\n'))
        buffer_resize(text, text->size - 1);
}

static struct buffer normal_form(enum compare_mode mode, struct slice text)
{
    struct buffer normal = {0};
    for (const char *at = text.data; at < text.data + text.size; at++) {
        bool parts_tokens = mode >= COMPARE_TOKENS && isspace(*at);
        if (parts_tokens || (mode == COMPARE_TRIM && *at == '\n'))
            drop_last_spaces(&normal, !parts_tokens);
        if (!parts_tokens || normal.size > 0)
            buffer_append(&normal, parts_tokens ? " " : at, 1);
    }
    if (mode != COMPARE_EXACT)
        drop_last_spaces(&normal, false);
    return normal;
}

static void compare_similar_texts(void)
{
    static const char letters[] = {'a', 'b', '\0', ' ', ' ', '\t', '\r', '\n', '\n'};
    AUTO_BUFFER struct buffer output = {0}, expected = {0};
    for (size_t count = any_below(14); count > 0; count--) {
        const char *letter = &letters[any_below(sizeof letters)];
        buffer_append(&output, letter, !one_in(10));
        buffer_append(&expected, one_in(10) ? &letters[any_below(sizeof letters)] : letter, !one_in(10));
    }
    for (enum compare_mode mode = COMPARE_TRIM; mode <= COMPARE_FLOAT; mode++) {
        AUTO_BUFFER struct buffer one = normal_form(mode, buffer_slice(&output));
        AUTO_BUFFER struct buffer other = normal_form(mode, buffer_slice(&expected));
        assert_property(accepts(mode, 1, buffer_slice(&output), buffer_slice(&expected)) ==
                        slice_equal(buffer_slice(&one), buffer_slice(&other)));
    }
}

TEST(texts_match_when_their_normal_forms_do)
{
    for_each_seed(10000, compare_similar_texts);
}

TEST(numbers_match_within_an_absolute_or_a_relative_error)
{
    static const struct {
        const char *output, *expected;
        double tolerance;
        bool matches;
    } samples[] = {
        {"0.3333333", "0.333333333", 1e-6, true},
        {"1000000000.1 a", "1e9\na", 1e-6, true},
        {"0.34", "0.33", 1e-6, false},
        {"1.1", "1", 0.1, true},
        {"-0 +2.50", "0 2.5", 0, true},
        {"1", "10", 1e-6, false},
        {"nan", "1", 1e9, false},
        {"nan inf", "nan inf", 0, true},
        {"1e999", "2e999", 0.5, true},
        {"1e999", "2e999", 0.4, false},
        {"1e99999", "2e99999", 1, false},
        {"100000000000000000001", "100000000000000000000", 0, false},
        {"9007199254740993", "9007199254740992", 0, false},
        {"100000000000000000001.0", "1.00000000000000000001E+20", 0, true},
        {"100000000000000000001", "100000000000000000000", 1e-20, true},
        {"100000000000000000002", "100000000000000000000", 1e-20, false},
        {"-100000000000000000002", "-100000000000000000000", 2e-20, true},
        {"0.1000000000000000000000001", "0.1", 0, false},
        {"0.1000000000000000000000001", "0.1", 1e-25, true},
        {"0.1000000000000000000000002", "0.1", 1e-25, false},
        {"1000.000000001", "1000", 1e-12, true},
        {"1.1000000000000000000001", "1", 0.1, false},
        {"0.7 -.15", "1. .15", 0.3, true},
        {"1e-400", "0", 0, false},
        {"1e-99999999999999999999", "0", 0, false},
        {"1e-99999999999999999999", "0", 1e-6, true},
        {"0e99999999999999999999", "-0.0", 0, true},
        {".", "0", 1, false},
        {"1e", "1", 1, false},
        {"0x10", "16", 1, false},
        {"1.0x", "1.0", 1, false},
        {"1-", "1", 1, false},
        {"0", "", 1, false},
        {"1", "1 1", 1, false},
    };
    for (size_t i = 0; i < LENGTH_OF(samples); i++)
        if (accepts(COMPARE_FLOAT, samples[i].tolerance, slice_of(samples[i].output),
                    slice_of(samples[i].expected)) != samples[i].matches)
            fail_msg("'%s' against '%s'", samples[i].output, samples[i].expected);
}

TEST(a_token_too_long_for_a_number_is_compared_as_text)
{
    char one[3 * COMPARER_NUMBER_BYTES] = "0.", other[sizeof one];
    memset(one + 2, '1', sizeof one - 3);
    memcpy(other, one, sizeof one);
    assert_true(accepts(COMPARE_FLOAT, 1, slice_of(one), slice_of(other)));
    other[sizeof other - 2] = '2';
    assert_false(accepts(COMPARE_FLOAT, 1, slice_of(one), slice_of(other)));
    assert_false(accepts(COMPARE_FLOAT, 1, slice_of("0.1"), slice_of(other)));
}

int main(void)
{
    return run_all_tests();
}
