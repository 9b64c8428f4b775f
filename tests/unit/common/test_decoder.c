#include "common/base/decoder.h"

#include "common/base/utf8.h"

#include "tests/unit/unit.h"
#include <sys/param.h>

/* Returns the size of the largest part that came out, or the failure. */
static int decode(struct slice input, size_t step, struct buffer *output, struct error *error)
{
    CLEANUP(decoder_release) struct decoder decoder = {0};
    size_t largest = 0;
    for (size_t at = 0;;) {
        struct slice text;
        int status = decoder_next(&decoder, &text, error);
        if (status < 0 || status == DECODED_END)
            return status < 0 ? status : (int)largest;
        if (status == DECODED_TEXT) {
            buffer_append(output, text.data, text.size);
            largest = MAX(largest, text.size);
        } else {
            size_t size = MIN(step, input.size - at);
            decoder_feed(&decoder, (struct slice){input.data + at, size});
            at += size;
        }
    }
}

static void expect(struct slice input, const char *expected)
{
    for (size_t step = 1; step <= input.size + 1; step++) {
        AUTO_BUFFER struct buffer output = {0};
        struct error error;
        assert_true(decode(input, step, &output, &error) >= 0);
        assert_string_equal(buffer_slice(&output).data, expected);
        assert_int_equal(output.size, strlen(expected));
    }
}

static void expect_failure(struct slice input, const char *words)
{
    AUTO_BUFFER struct buffer output = {0};
    struct error error;
    assert_int_equal(decode(input, 5, &output, &error), -EINVAL);
    assert_non_null(strstr(error.message, words));
}

static void append_gzipped(struct buffer *buffer, struct slice bytes)
{
    z_stream stream = {.next_in = (Bytef *)bytes.data, .avail_in = (uInt)bytes.size};
    assert_int_equal(deflateInit2(&stream, 1, Z_DEFLATED, MAX_WBITS + 16, 8, Z_DEFAULT_STRATEGY), Z_OK);
    stream.avail_out = (uInt)deflateBound(&stream, bytes.size);
    stream.next_out = (Bytef *)buffer_reserve(buffer, stream.avail_out);
    assert_int_equal(deflate(&stream, Z_FINISH), Z_STREAM_END);
    buffer_resize(buffer, buffer->size + stream.total_out);
    deflateEnd(&stream);
}

TEST(utf8_passes_unchanged)
{
    expect(BYTES(""), "");
    expect(BYTES("{"), "{");
    expect(BYTES("{\"\xFF é\"}"), "{\"\xFF é\"}");
}

TEST(a_byte_order_mark_names_the_encoding)
{
    expect(BYTES("\xFF\xFE{\0\x3D\xD8\x00\xDE}\0"), UTF8_BYTE_ORDER_MARK "{😀}");
    expect(BYTES("\xFE\xFF\0\n\0{"), UTF8_BYTE_ORDER_MARK "\n{");
    expect(BYTES("\xFF\xFE\0\0{\0\0\0"), UTF8_BYTE_ORDER_MARK "{");
    expect(BYTES("\0\0\xFE\xFF\0\0\0{"), UTF8_BYTE_ORDER_MARK "{");
    expect(BYTES(UTF8_BYTE_ORDER_MARK "{\xFE"), UTF8_BYTE_ORDER_MARK "{\xFE");
}

TEST(bad_utf16_becomes_bad_utf8)
{
    expect(BYTES("\xFF\xFE{\0\"\0\x3D\xD8\"\0}"), UTF8_BYTE_ORDER_MARK "{\"\xFF\"\xFF");
}

TEST(a_short_line_does_not_wait_for_more)
{
    CLEANUP(decoder_release) struct decoder decoder = {0};
    struct slice text;
    struct error error;
    decoder_feed(&decoder, BYTES("{}\n"));
    assert_int_equal(decoder_next(&decoder, &text, &error), DECODED_TEXT);
}

TEST(joined_gzip_files_are_one)
{
    AUTO_BUFFER struct buffer input = {0};
    append_gzipped(&input, BYTES("\xFF\xFE{\0"));
    append_gzipped(&input, BYTES("}\0"));
    expect(buffer_slice(&input), UTF8_BYTE_ORDER_MARK "{}");
}

TEST(damaged_gzip_is_reported)
{
    AUTO_BUFFER struct buffer input = {0};
    append_gzipped(&input, BYTES("{}\n{}\n"));
    expect_failure((struct slice){input.data, input.size - 1}, "cut short");
    input.data[input.size - 5] ^= 1; /* in the checksum */
    expect_failure(buffer_slice(&input), "damaged");
}

TEST(a_small_file_of_much_text_comes_out_in_small_parts)
{
    static char blanks[8 << 20];
    memset(blanks, ' ', sizeof blanks);
    AUTO_BUFFER struct buffer input = {0}, output = {0};
    append_gzipped(&input, (struct slice){blanks, sizeof blanks});
    struct error error;
    assert_in_range(decode(buffer_slice(&input), input.size, &output, &error), 1, 1 << 17);
    assert_int_equal(output.size, sizeof blanks);
}

int main(void)
{
    return run_all_tests();
}
