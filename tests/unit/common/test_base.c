#include "common/base/base64.h"
#include "common/base/clock.h"
#include "common/base/map.h"
#include "common/base/nearest.h"
#include "common/base/utf8.h"
#include "tests/unit/unit.h"

TEST(an_error_gains_context_and_keeps_its_number)
{
    struct error error;
    errno = ENOENT;
    assert_int_equal(error_errno(&error, "cannot open %s", "a"), -ENOENT);
    assert_int_equal(error_wrap(&error, "line %d", 3), -ENOENT);
    assert_string_equal(error.message, "line 3: cannot open a: No such file or directory");
}

TEST(utf8_refuses_overlong_forms_surrogates_and_values_past_the_last)
{
    assert_true(utf8_is_valid(BYTES("a\0\xC3\xA9\xE2\x82\xAC\xF4\x8F\xBF\xBF")));
    const struct slice wrong[] = {BYTES("\xC0\x80"),         BYTES("\xE0\x9F\xBF"), BYTES("\xED\xA0\x80"),
                                  BYTES("\xF4\x90\x80\x80"), BYTES("\x80"),         BYTES("\xE2\x82")};
    for (size_t i = 0; i < LENGTH_OF(wrong); i++)
        assert_int_equal(utf8_valid_size(wrong[i]), 0);
}

TEST(utf8_is_repaired_with_one_mark_for_each_broken_character)
{
    AUTO_BUFFER struct buffer text = {0};
    utf8_append_repaired(&text, BYTES("a\xE2\x82z\xFF\xFF"));
    assert_string_equal(text.data, "a" UTF8_REPLACEMENT "z" UTF8_REPLACEMENT UTF8_REPLACEMENT);
}

TEST(utf8_is_cut_between_characters)
{
    assert_slice_is(utf8_head(BYTES("€€€"), 8), "€€");
    assert_slice_is(utf8_head(BYTES("€€€"), 6), "€€");
    assert_slice_is(utf8_tail(BYTES("€€€"), 5), "€");
    assert_slice_is(utf8_head(BYTES("\xFF\xFF\xFF"), 2), "\xFF\xFF");
}

TEST(base64_takes_wrapped_and_unpadded_text)
{
    const char *const forms[] = {"AP9hYg==", "AP9h\r\nYg==\n", "AP9hYg"};
    for (size_t i = 0; i < LENGTH_OF(forms); i++) {
        AUTO_BUFFER struct buffer bytes = {0};
        assert_true(base64_decode(&bytes, slice_of(forms[i])));
        assert_slice_is(bytes, "\0\xFF"
                               "ab");
    }
    const char *const wrong[] = {"***", "A", "AA=", "AAAA=", "AA==AA==", "AA-_"};
    for (size_t i = 0; i < LENGTH_OF(wrong); i++)
        assert_false(base64_is_valid(slice_of(wrong[i])));
}

TEST(timestamps_keep_their_zone_and_fraction)
{
    int64_t ms;
    char text[TIMESTAMP_SIZE];
    assert_true(timestamp_parse("2026-01-02T05:34:05.678912+02:30", &ms));
    timestamp_format(ms, text);
    assert_string_equal(text, "2026-01-02T03:04:05.678Z");
    assert_true(timestamp_parse("1970-01-01 00:00:00-01:00", &ms));
    assert_int_equal(ms, 3600000);

    const char *const wrong[] = {"2026-01-02",         "2026-01-02T03:04:05",   "2026-02-30T00:00:00Z",
                                 "2026-1-2T03:04:05Z", "2026-01-02T03:04:05.Z", "2026-01-02T03:04:05Z "};
    for (size_t i = 0; i < LENGTH_OF(wrong); i++)
        assert_false(timestamp_parse(wrong[i], &ms));
}

TEST(the_nearest_name_is_the_one_that_was_meant)
{
    const char *const names[] = {"timeout_ms", "memory_mib", "cpus", "cpu_ms", "code", "cwd", "stdin"};
    const char *const pairs[][2] = {
        {"timeout", "timeout_ms"}, {"mem", "memory_mib"},       {"cdoe", "code"},
        {"cpu", "cpus"},           {"TimeoutMs", "timeout_ms"}, {"source_code", "code"}};
    for (size_t i = 0; i < LENGTH_OF(pairs); i++) {
        struct nearest nearest = {.typed = pairs[i][0]};
        for (size_t j = 0; j < LENGTH_OF(names); j++)
            nearest_consider(&nearest, names[j]);
        assert_string_equal(nearest.best, pairs[i][1]);
    }
}

static void append_object(void *object, void *text)
{
    buffer_append_text(text, object);
}

TEST(a_map_is_walked_in_order_and_refuses_a_taken_key)
{
    struct map map = {0};
    struct map_entry entries[4];
    char *const keys[] = {"b", "c", "a", "b"};
    for (size_t i = 0; i < LENGTH_OF(keys); i++)
        assert_int_equal(map_insert(&map, &entries[i], keys[i], keys[i]), i < 3);
    map_remove(&map, &entries[3]);

    AUTO_BUFFER struct buffer text = {0};
    map_each(&map, append_object, &text);
    assert_string_equal(text.data, "abc");
    for (size_t i = 0; i < 3; i++)
        map_remove(&map, &entries[i]);
    assert_null(map_any(&map));
}

int main(void)
{
    return run_all_tests();
}
