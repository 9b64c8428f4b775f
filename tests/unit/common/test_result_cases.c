/* However many cases there are and whatever they printed, the result fits and has every verdict. */
#include "common/alloc/alloc.h"
#include "common/json/text.h"
#include "common/protocol/result.h"
#include "common/protocol/validation/parse.h"
#include "tests/unit/property.h"

enum {
    SMALLEST_RECORD = 256 * 1024,
    MOST_PRINTED = 1 << 17,
};

static void print_some(struct output *output, size_t most)
{
    static char bytes[MOST_PRINTED];
    size_t size = any_below(most);
    memset(bytes, "a\1\xFF"[any_below(3)], size);
    output->limit = one_in(4) ? 100 : MOST_PRINTED;
    output_append(output, bytes, size);
}

static void run_some(struct result *result, size_t most)
{
    result->ran = true;
    result->status = STATUS_OUT_OF_MEMORY;
    print_some(&result->out, most);
    print_some(&result->err, most);
}

static void render_some_cases(void)
{
    static const size_t counts[] = {1, 8, 60, 300, 700, 4096};
    size_t count = counts[current_seed % LENGTH_OF(counts)], held = 0;
    AUTO_BUFFER struct buffer record = {0}, text = {0};
    buffer_append_text(&record, "{\"code\":\"\",\"cases\":[");
    for (size_t i = 0; i < count; i++)
        buffer_printf(&record, "{\"name\":\"%040zu\"}%s", i, i + 1 < count ? "," : "]}");
    AUTO_JOB struct job job = {0};
    AUTO_RESULT struct result result = {.compile = NEW(struct result), .case_count = count};
    assert_true(
        job_parse(buffer_slice(&record), &(struct source){0}, SMALLEST_RECORD, &job, &result.problem));

    run_some(&result, MOST_PRINTED);
    run_some(result.compile, MOST_PRINTED);
    result.cases = alloc_zeroed(count, sizeof *result.cases);
    for (size_t i = 0; i < count; i++)
        run_some(&result.cases[i], count > 100 ? 2000 : MOST_PRINTED);
    result_shed_cases(&result, SMALLEST_RECORD);
    for (size_t i = 0; i < count; i++)
        held += result.cases[i].out.head.size + result.cases[i].err.head.size;
    assert_property(held <= 2 * (size_t)SMALLEST_RECORD);

    struct error error;
    assert_int_equal(result_render(&job, &result, result_room(SMALLEST_RECORD), &text, &error), 0);
    assert_property(text.size <= result_room(SMALLEST_RECORD));
    AUTO_JSON json_t *parsed = json_text_parse(buffer_slice(&text), &error);
    bool is_truncated = json_member(parsed, "cases_truncated");
    assert_property(count > 100 || !is_truncated);
    for (size_t i = 0; i < count; i++) {
        const json_t *one = json_array_get(json_member(parsed, "cases"), i);
        assert_property(slice_is(json_slice(json_member(one, "status")), "out_of_memory"));
        assert_property(is_truncated == !json_member(one, "stdout"));
        if (json_member(one, "stdout_truncated"))
            assert_int_equal(json_integer_value(json_member(one, "stdout_bytes")), result.cases[i].out.total);
    }
}

TEST(every_verdict_is_kept_within_the_smallest_record)
{
    for_each_seed(18, render_some_cases);
}

int main(void)
{
    return run_all_tests();
}
