#include "common/redis/address.h"
#include "common/redis/resp.h"
#include "common/redis/stored.h"
#include "tests/unit/unit.h"

/* As the first release wrote them. Every later one must read these. */
#define RECORD_V1      \
    "1"                \
    "\1\0\0\0t"        \
    "\6\0\0\0"         \
    "3 17 5"           \
    "\377\377\377\377" \
    "\1\0\0\0c"        \
    "\2\0\0\0{}"
#define OUTCOME_V1     \
    "1"                \
    "\377\377\377\377" \
    "\1\0\0\0k"        \
    "\0\0\0\0"         \
    "\1\0\0\0b"        \
    "\2\0\0\0ok"       \
    "\1\0\0\0p"        \
    "\377\377\377\377" \
    "\2\0\0\0{}"

TEST(a_stored_record_of_version_1_is_read_and_written)
{
    struct stored_record record;
    assert_true(stored_record_decode(BYTES(RECORD_V1), &record));
    assert_string_equal(record.source.topic, "t");
    assert_int_equal(record.source.offset, 17);
    assert_null(record.headers.traceparent.data);
    assert_slice_is(record.value, "{}");

    AUTO_BUFFER struct buffer bytes = {0};
    stored_record_encode(&record, &bytes);
    assert_slice_is(bytes, RECORD_V1);
}

TEST(an_outcome_of_version_1_is_read_and_written)
{
    struct outcome outcome;
    assert_true(outcome_decode(BYTES(OUTCOME_V1 "\1\0\0\0later"), &outcome));
    assert_null(outcome.reply_topic.data);
    assert_non_null(outcome.id.data);
    assert_slice_is(outcome.status, "ok");

    AUTO_BUFFER struct buffer bytes = {0};
    outcome_encode(&outcome, &bytes);
    assert_slice_is(bytes, OUTCOME_V1);
}

TEST(bytes_that_are_cut_short_are_refused)
{
    struct outcome outcome;
    for (size_t size = 0; size < sizeof OUTCOME_V1 - 1; size++)
        assert_false(outcome_decode((struct slice){OUTCOME_V1, size}, &outcome));
}

TEST(an_argument_cannot_end_its_command)
{
    AUTO_RESP struct resp_array command = {0};
    resp_add(&command, ARGS(ARG_BYTES(BYTES("a\r\nFLUSHALL\0")), ARG_TEXT(NULL)));
    AUTO_BUFFER struct buffer wire = {0};
    resp_encode(&command, &wire);
    assert_slice_is(wire, "*2\r\n$12\r\na\r\nFLUSHALL\0\r\n$0\r\n\r\n");
}

TEST(a_url_gives_its_parts_and_a_label_with_no_secret)
{
    CLEANUP(redis_address_release) struct redis_address address = {0};
    struct error error;
    assert_int_equal(redis_address_parse("redis://me:p%40ss@[::1]:7000/2", &address, &error), 0);
    assert_string_equal(address.seeds[0].host, "::1");
    assert_string_equal(address.login.user, "me");
    assert_string_equal(address.login.password, "p@ss");
    assert_int_equal(address.database, 2);
    assert_string_equal(address.label, "[::1]:7000");
}

TEST(a_wrong_url_is_refused_without_being_quoted)
{
    const char *const urls[] = {"secret:6379", "http://:secret@host", "redis://:secret@host/x", "redis://"};
    for (size_t i = 0; i < LENGTH_OF(urls); i++) {
        struct redis_address address;
        struct error error;
        assert_true(redis_address_parse(urls[i], &address, &error) < 0);
        assert_null(strstr(error.message, "secret"));
    }
}

int main(void)
{
    return run_all_tests();
}
