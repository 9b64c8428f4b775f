#include "client/cli/batch/splitter.h"

#include "common/base/utf8.h"

#include "tests/unit/unit.h"
#include <inttypes.h>
#include <stdio.h>

static void describe(struct buffer *pieces, const struct piece *piece)
{
    if (piece)
        buffer_printf(pieces, "%s%" PRIu64 "=%s", pieces->size ? "|" : "", piece->line,
                      piece->fault ? "FAULT" : buffer_slice(&piece->text).data);
}

/* `expected` is "LINE=TEXT|LINE=TEXT...", and must not depend on how the input arrives. */
static void expect_bounded(size_t max_size, const char *input, const char *expected)
{
    for (size_t step = 1; step <= strlen(input) + 1; step++) {
        CLEANUP(splitter_release) struct splitter splitter = {.max_size = max_size};
        AUTO_BUFFER struct buffer pieces = {0};
        for (size_t at = 0; at < strlen(input); at += step)
            for (struct slice chunk = {input + at, strnlen(input + at, step)}; chunk.size > 0;)
                describe(&pieces, splitter_feed(&splitter, &chunk));
        for (const struct piece *piece; (piece = splitter_finish(&splitter));)
            describe(&pieces, piece);
        assert_string_equal(buffer_slice(&pieces).data, expected);
    }
}

static void expect(const char *input, const char *expected)
{
    expect_bounded(1000, input, expected);
}

TEST(lines_with_any_ending)
{
    expect("", "");
    expect(" \n\r\n", "");
    expect("{}\n\n  {\"a\":1} \n{}", "1={}|3={\"a\":1}|4={}");
    expect("{}\r\n\r\n{}\r{}\r\n\x1A", "1={}|3={}|4={}");
    expect("{}{} {},\n{},\n", "1={}|1={}|1={}|2={}");
}

TEST(byte_order_marks_of_joined_files)
{
    expect(UTF8_BYTE_ORDER_MARK, "");
    expect(UTF8_BYTE_ORDER_MARK "{}\n" UTF8_BYTE_ORDER_MARK "{}\n", "1={}|2={}");
    expect(UTF8_BYTE_ORDER_MARK "[{},{}]", "1={}|1={}");
}

TEST(brackets_in_strings_do_not_count)
{
    expect("{\"a\":\"}\\\"{\\\\\"}\n{}", "1={\"a\":\"}\\\"{\\\\\"}|2={}");
}

TEST(arrays)
{
    expect("[]", "");
    expect("# a title\n[{},{}]", "1=# a title|2={}|2={}");
    expect("[ {\"a\":[1,{}]} , {} ]\n", "1={\"a\":[1,{}]}|1={}");
    expect("[\n  {\n    \"a\": 1\n  },\n  {}\n]\n[{}]", "2={\n    \"a\": 1\n  }|5={}|7={}");
    expect("[{}, 7, \"a,]\", [1,2], null]", "1={}|1=7|1=\"a,]\"|1=[1,2]|1=null");
}

TEST(an_array_that_is_cut_short_is_noticed)
{
    expect("[{},\n{}\n", "1={}|2={}|2=FAULT");
    expect("[{},\n{\"a\"", "1={}|2={\"a\"");
}

TEST(an_array_among_lines_is_one_piece)
{
    expect("[1,2]\n{}\n[{},{}]\n", "1=[1,2]|2={}|3=[{},{}]");
}

TEST(objects_over_several_lines)
{
    expect("{\n\"a\": [\n{\n},\n{}\n]\n}\n{}", "1={\n\"a\": [\n{\n},\n{}\n]\n}|8={}");
    expect("{\"a\": 1,\n\"b\": [\n  {}]\n}", "1={\"a\": 1,\n\"b\": [\n  {}]\n}");
}

TEST(a_broken_line_spares_its_neighbours)
{
    expect("{\"a\":\"b\n{}", "1={\"a\":\"b|2={}");
    expect("{\"a\":\"b\\\n{}", "1={\"a\":\"b\\|2={}");
    expect("{\"a\":1\n{}", "1={\"a\":1|2={}");
    expect("{\"a\":\n{}", "1={\"a\":|2={}");
    expect("{\"a\":[{},\n{}", "1={\"a\":[{},|2={}");
    expect("{\n{}", "1={|2={}");
    expect("{\nwords\n{}", "1={|2=words|3={}");
    expect("{\"a\":1\nwords {\n\"b\"\n}\n{}", "1={\"a\":1|2=words {|3=\"b\"|4=}|5={}");
    expect("{} and more\n{}}\n{}", "1={} and more|2={}}|3={}");
    expect("[\n  {\"a\":1,\n  {}\n]", "2={\"a\":1,|3={}");
}

TEST(a_line_that_is_cut_anywhere_costs_only_itself)
{
    const char *job = "{\"a\":[{\"b\":\"\\\"\"},1],\"c\":{}}";
    for (int size = 1; size < (int)strlen(job); size++) {
        char input[128], expected[128];
        snprintf(input, sizeof input, "%.*s\n {}\n%.*s\n{}", size, job, size, job);
        snprintf(expected, sizeof expected, "1=%.*s|2={}|3=%.*s|4={}", size, job, size, job);
        expect(input, expected);
    }
}

TEST(an_element_of_the_array_may_wrap_anywhere)
{
    expect("[{\"a\": [\n{},\n1]}]", "1={\"a\": [\n{},\n1]}");
}

TEST(an_object_may_wrap_anywhere_on_its_first_line)
{
    expect("{\"a\": [\n  {},\n  {}\n]}\n{}", "1={\"a\": [\n  {},\n  {}\n]}|5={}");
    expect("{\"a\": [1,\n 2]}\n{\"a\"\n:\n[\n{}]}", "1={\"a\": [1,\n 2]}|3={\"a\"\n:\n[\n{}]}");
}

TEST(lines_after_a_cut_line_are_read_again)
{
    expect("{\"a\":\r\n{\"b\":[\r\n{},\r\n{}\r\n", "1={\"a\":|2={\"b\":[|3={}|4={}");
    expect("[\n{\"a\":\n{}\n]", "2={\"a\":|3={}");
    expect("[\n{\"a\":[\n{},\n{}\n]", "2={\"a\":[|3={}|4={}");
    expect_bounded(9, "{\"a\":\n{\"b\":123}\n{}", "1={\"a\":|2={\"b\":123}|3={}");
}

TEST(a_broken_object_is_one_piece)
{
    expect("{\n a: 1\n}\n{}", "1={\n a: 1\n}|4={}");
    expect("{\n \"a\": \"b,\n \"c\": {\n }\n}\n{}", "1={\n \"a\": \"b,\n \"c\": {\n }\n}|6={}");
    expect("{\n \"a\": 1\n{\n}", "1={\n \"a\": 1|3={\n}");
}

TEST(only_the_start_of_a_large_piece_is_kept)
{
    expect_bounded(7, "{\"a\":1}\r\n{\"a\":   \"long\"}\n{}", "1={\"a\":1}|2={\"a\":   |3={}");
}

int main(void)
{
    return run_all_tests();
}
