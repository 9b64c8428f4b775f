#include "common/base/base64.h"
#include "common/json/text.h"
#include "common/protocol/result.h"
#include "common/protocol/validation/parse.h"
#include "tests/unit/unit.h"

enum {
    ROOM = 250000,
};

static struct buffer text;

static json_t *render(const struct result *result)
{
    AUTO_JOB struct job job;
    AUTO_PROBLEM struct problem problem = {0};
    assert_true(job_parse(slice_of("{\"id\":1,\"code\":\"\",\"meta\":0.1}"), &(struct source){.topic = "t"},
                          1000, &job, &problem));
    struct error error;
    buffer_release(&text);
    assert_int_equal(result_render(&job, result, ROOM, &text, &error), 0);
    assert_in_range(text.size, 1, ROOM);
    json_t *parsed = json_text_parse(buffer_slice(&text), &error);
    assert_non_null(parsed);
    return parsed;
}

static struct result ran(size_t output_bytes)
{
    return (struct result){
        .ran = true, .limit_hit = LIMIT_NONE, .out.limit = output_bytes, .err.limit = output_bytes};
}

static void repeat(struct output *output, const char *piece, size_t count)
{
    while (count-- > 0)
        output_append(output, piece, strlen(piece));
}

TEST(output_at_the_limit_is_whole_and_past_it_is_cut_between_characters)
{
    AUTO_RESULT struct result result = ran(9);
    repeat(&result.out, "€", 3);
    repeat(&result.err, "a€", 3);
    AUTO_JSON json_t *json = render(&result);
    assert_slice_is(json_slice(json_member(json, "stdout")), "€€€");
    assert_null(json_member(json, "stdout_truncated"));
    assert_slice_is(json_slice(json_member(json, "stderr")), "a€a€a");
    assert_slice_is(json_slice(json_member(json, "stderr_tail")), "a€a€a€");
    assert_int_equal(json_integer_value(json_member(json, "stderr_bytes")), 12);
}

TEST(a_half_character_at_the_cut_is_not_mistaken_for_binary_output)
{
    AUTO_RESULT struct result result = ran(10);
    repeat(&result.out, "€", 5000);
    AUTO_JSON json_t *json = render(&result);
    assert_slice_is(json_slice(json_member(json, "stdout")), "€€€");
    assert_null(json_member(json, "stdout_base64"));
    assert_int_equal(json_string_length(json_member(json, "stdout_tail")), OUTPUT_TAIL_BYTES / 3 * 3);
}

TEST(a_flood_takes_bounded_memory)
{
    AUTO_RESULT struct result result = ran(100);
    repeat(&result.out, "0123456789", 100000);
    assert_in_range(result.out.head.capacity + result.out.rest.capacity, 1, 32768);
}

TEST(a_small_stream_is_kept_whole_beside_one_that_is_cut_to_fit)
{
    AUTO_RESULT struct result result = ran(1000000);
    repeat(&result.out, "x", 900000);
    repeat(&result.err, "Traceback\n", 100);
    AUTO_JSON json_t *json = render(&result);
    assert_int_equal(json_string_length(json_member(json, "stderr")), 1000);
    assert_true(json_is_true(json_member(json, "stdout_truncated")));
    assert_in_range(text.size, ROOM * 9 / 10, ROOM);
}

static json_t *file_of(size_t index, size_t size)
{
    AUTO_FREE char *content = calloc(size + 1, 1);
    return json_pack("{so sI ss so}", "path", json_sprintf("f%zu", index), "size", (json_int_t)size, "sha256",
                     "0", "content_base64", json_base64((struct slice){content, size}));
}

TEST(a_file_that_does_not_fit_is_marked_and_later_ones_still_come)
{
    AUTO_RESULT struct result result = ran(100);
    result.files = json_pack("[o o]", file_of(0, ROOM), file_of(1, 3));
    AUTO_JSON json_t *json = render(&result);
    json_t *files = json_member(json, "files");
    assert_slice_is(json_slice(json_member(json_array_get(files, 0), "omitted")), "too_large");
    assert_slice_is(json_slice(json_member(json_array_get(files, 1), "content_base64")), "AAAA");
    assert_null(json_member(json, "files_truncated"));
}

static void assert_is_a_start_of(const json_t *json, const char *name, const char *exact_name,
                                 const struct output *output)
{
    AUTO_BUFFER struct buffer exact = {0};
    struct slice kept = json_slice(json_member(json, name));
    if (json_member(json, exact_name)) {
        assert_true(base64_decode(&exact, json_slice(json_member(json, exact_name))));
        kept = buffer_slice(&exact);
    }
    assert_in_range(kept.size, 0, output->head.size);
    assert_true(slice_equal(kept, (struct slice){output->head.data, kept.size}));
}

TEST(any_mix_of_output_and_files_fits)
{
    const char *const pieces[] = {"plain text ", "\x01\x02\x03", "\xFF\xFE", "\"\\\n", "€😀"};
    unsigned seed = 1;
    for (int round = 0; round < 40; round++) {
        AUTO_RESULT struct result result = ran((size_t)rand_r(&seed) % 400000);
        for (int part = 0; part < 3; part++) {
            repeat(&result.out, pieces[rand_r(&seed) % 5], (size_t)rand_r(&seed) % 30000);
            repeat(&result.err, pieces[rand_r(&seed) % 5], (size_t)rand_r(&seed) % 30000);
        }
        if (round % 2) {
            result.compile = malloc(sizeof *result.compile);
            *result.compile = ran(400000);
            repeat(&result.compile->out, pieces[rand_r(&seed) % 5], 50000);
            repeat(&result.compile->err, pieces[rand_r(&seed) % 5], 50000);
        }
        result.files = json_array();
        for (size_t i = 0, count = round % 4 ? (size_t)rand_r(&seed) % 8 : 4000; i < count; i++)
            json_array_append_new(result.files, file_of(i, (size_t)rand_r(&seed) % (400000 / count)));
        AUTO_JSON json_t *json = render(&result);
        assert_is_a_start_of(json, "stdout", "stdout_base64", &result.out);
        assert_is_a_start_of(json, "stderr", "stderr_base64", &result.err);
        assert_int_equal(json_array_size(json_member(json, "files")) < json_array_size(result.files),
                         json_is_true(json_member(json, "files_truncated")));
    }
}

TEST(a_result_that_kafka_refuses_is_replaced_by_one_that_says_so)
{
    AUTO_RESULT struct result result = ran(100000);
    repeat(&result.out, "x", 100000);
    json_decref(render(&result));
    AUTO_BUFFER struct buffer small = {0};
    result_append_undeliverable(&small, buffer_slice(&text), "too large");
    assert_in_range(small.size, 1, 2000);
    assert_slice_is(json_text_member(buffer_slice(&small), "meta"), "0.1");
    assert_slice_is(json_text_member(buffer_slice(&small), "status"), "\"error\"");
    assert_contains(small.data, "\"details\":{\"status\":\"ok\"}");
}

int main(void)
{
    return run_all_tests();
}
