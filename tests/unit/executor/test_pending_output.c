#include "common/base/utf8.h"
#include "tests/unit/unit.h"
#include "worker/executor/pending_output.h"

#define AUTO_PENDING CLEANUP(pending_output_release)
#define AUTO_CHUNK CLEANUP(output_chunk_destroy_at)

static void expect(struct pending_output *pending, enum event_stream stream, uint64_t offset,
                   uint64_t dropped, const char *text)
{
    AUTO_CHUNK struct output_chunk *chunk = pending_output_take(pending);
    assert_non_null(chunk);
    assert_int_equal(chunk->stream, stream);
    assert_int_equal(chunk->offset, offset);
    assert_int_equal(chunk->dropped_before, dropped);
    assert_string_equal(buffer_slice(&chunk->bytes).data, text);
}

TEST(half_a_character_waits_for_the_rest_or_for_the_end)
{
    AUTO_PENDING struct pending_output pending = {0};
    pending_output_add(&pending, EVENT_STDOUT, BYTES("a\xE2"));
    expect(&pending, EVENT_STDOUT, 0, 0, "a");
    pending_output_add(&pending, EVENT_STDOUT, BYTES("\x82"));
    assert_null(pending.oldest);
    pending_output_add(&pending, EVENT_STDOUT, BYTES("\xAC\xF0"));
    expect(&pending, EVENT_STDOUT, 1, 0, "€");
    pending_output_finish(&pending);
    expect(&pending, EVENT_STDOUT, 4, 0, "\xF0");
    assert_null(pending.oldest);
}

TEST(long_text_is_cut_between_characters)
{
    AUTO_BUFFER struct buffer text = {0};
    for (int i = 0; i < MAX_CHUNK_BYTES; i++)
        buffer_append_text(&text, "a😀");
    AUTO_PENDING struct pending_output pending = {0};
    pending_output_add(&pending, EVENT_STDOUT, buffer_slice(&text));
    assert_int_equal(pending.bytes, text.size);
    for (const struct output_chunk *chunk = pending.oldest; chunk; chunk = chunk->next)
        assert_true(chunk->bytes.size <= MAX_CHUNK_BYTES && utf8_is_valid(buffer_slice(&chunk->bytes)));
}

TEST(the_stream_that_floods_loses_its_oldest)
{
    AUTO_PENDING struct pending_output pending = {0};
    pending_output_add(&pending, EVENT_STDERR, BYTES("e"));
    pending_output_add(&pending, EVENT_STDOUT, BYTES("old"));
    pending_output_add(&pending, EVENT_STDERR, BYTES("f"));
    pending_output_add(&pending, EVENT_STDOUT, BYTES("new"));
    pending_output_trim(&pending, EVENT_STDOUT, 5);
    expect(&pending, EVENT_STDERR, 0, 0, "e");
    expect(&pending, EVENT_STDERR, 1, 0, "f");
    expect(&pending, EVENT_STDOUT, 3, 3, "new");
}

TEST(a_dropped_end_is_said)
{
    AUTO_PENDING struct pending_output pending = {0};
    pending_output_add(&pending, EVENT_STDERR, BYTES("ab\xE2"));
    expect(&pending, EVENT_STDERR, 0, 0, "ab");
    pending_output_add(&pending, EVENT_STDERR, BYTES("0123456789"));
    pending_output_trim(&pending, EVENT_STDERR, 0);
    pending_output_finish(&pending);
    expect(&pending, EVENT_STDERR, 13, 11, "");
}

TEST(writes_to_both_streams_in_turn_make_few_chunks)
{
    AUTO_PENDING struct pending_output pending = {0};
    for (int i = 0; i < 10000; i++)
        pending_output_add(&pending, i % 2 ? EVENT_STDERR : EVENT_STDOUT, BYTES("x"));
    assert_int_equal(pending.bytes, 10000);
    assert_true(pending.chunks < 100);
}

int main(void)
{
    return run_all_tests();
}
