/* Whatever a program printed and left behind, its result fits, and says truly what was cut. */
#include "common/base/base64.h"
#include "common/base/utf8.h"
#include "common/json/text.h"
#include "common/protocol/result.h"
#include "common/protocol/validation/parse.h"
#include "tests/unit/property.h"

#include <sys/param.h>

enum {
    SMALLEST_RECORD = 256 * 1024,
    MAX_STREAM_BITS = 19,
    MAX_FILES = 3000,
};

/* Of every magnitude, equally often. */
static size_t any_size(size_t max_bits)
{
    return any_below((size_t)1 << any_below(max_bits + 1));
}

static void print_anything(struct output *output, struct buffer *printed)
{
    static const char *const letters[] = {"a", "\n", "\"", "\1", "é", "€", "😀", "\xFF", "\xE2\x82"};
    size_t variety = 1 + any_below(LENGTH_OF(letters));
    for (size_t size = any_size(MAX_STREAM_BITS + one_in(2)); printed->size < size;)
        buffer_append_text(printed, letters[any_below(variety)]);
    output->limit = one_in(2) ? printed->size : any_size(MAX_STREAM_BITS);
    for (size_t at = 0, step; at < printed->size; at += step) {
        step = 1 + any_size(14);
        output_append(output, printed->data + at, MIN(step, printed->size - at));
    }
}

static json_t *any_files(void)
{
    static const char zeros[1 << MAX_STREAM_BITS];
    json_t *files = json_array();
    size_t count = one_in(8) ? MAX_FILES : any_below(4);
    for (size_t i = 0; i < count; i++) {
        size_t size = any_size(count == MAX_FILES ? 8 : MAX_STREAM_BITS);
        json_array_append_new(files, json_pack("{so sI ss# so}", "path", json_sprintf("\1/%zu", i), "size",
                                               (json_int_t)size, "sha256", "0", 1, "content_base64",
                                               json_base64((struct slice){zeros, size})));
    }
    return files;
}

static const json_t *member_of(const json_t *json, const char *name, const char *suffix)
{
    char key[32];
    snprintf(key, sizeof key, "%s%s", name, suffix);
    return json_member(json, key);
}

static void check_stream(const json_t *json, const char *name, struct slice printed, size_t limit)
{
    AUTO_BUFFER struct buffer exact = {0};
    struct slice kept = json_slice(json_member(json, name)),
                 encoded = json_slice(member_of(json, name, "_base64"));
    if (encoded.data) {
        assert_property(base64_decode(&exact, encoded));
        kept = buffer_slice(&exact);
        assert_property(!utf8_is_valid(printed));
    }
    assert_property(kept.size <= MIN(limit, printed.size));
    assert_property(kept.data && memcmp(kept.data, printed.data, kept.size) == 0);
    assert_property(json_is_true(member_of(json, name, "_truncated")) == (kept.size < printed.size));
    if (kept.size == printed.size)
        return;
    assert_property(json_int64(member_of(json, name, "_bytes"), -1) == (int64_t)printed.size);
    struct slice tail = json_slice(member_of(json, name, "_tail")),
                 end = utf8_tail(printed, OUTPUT_TAIL_BYTES);
    assert_property(!utf8_is_valid(printed) ||
                    (tail.size == end.size && memcmp(tail.data, end.data, end.size) == 0));
}

static void check_files(const json_t *json, const json_t *collected)
{
    const json_t *listed = json_member(json, "files");
    bool is_short = json_array_size(listed) < json_array_size(collected);
    assert_property(json_is_true(json_member(json, "files_truncated")) == is_short);
    for (size_t i = 0; i < json_array_size(listed); i++) {
        const json_t *file = json_array_get(listed, i);
        assert_property(json_member(file, "omitted") || json_equal(file, json_array_get(collected, i)));
    }
}

static void try_one_result(void)
{
    AUTO_JOB struct job job;
    AUTO_RESULT struct result result = {.ran = true, .limit_hit = LIMIT_NONE};
    AUTO_BUFFER struct buffer record = {0}, out = {0}, err = {0}, warnings = {0}, text = {0};
    buffer_printf(&record, "{\"code\":\"\",\"meta\":\"%*s\"}", (int)any_size(13), "");
    assert_true(job_parse(buffer_slice(&record), &(struct source){.topic = "t"}, SMALLEST_RECORD, &job,
                          &result.problem));
    print_anything(&result.out, &out);
    print_anything(&result.err, &err);
    result.files = one_in(2) ? any_files() : NULL;
    if (one_in(3)) {
        result.compile = calloc(1, sizeof *result.compile);
        *result.compile = (struct result){.ran = true, .limit_hit = LIMIT_NONE};
        print_anything(&result.compile->err, &warnings);
    }

    struct error error;
    size_t room = result_room(SMALLEST_RECORD + any_size(MAX_STREAM_BITS));
    assert_property(result_render(&job, &result, room, &text, &error) == 0 && text.size <= room);
    AUTO_JSON json_t *json = json_loadb(text.data, text.size, 0, NULL);
    assert_property(json_equal(json_member(json, "meta"), job_field(&job, "meta")));
    check_stream(json, "stdout", buffer_slice(&out), result.out.limit);
    check_stream(json, "stderr", buffer_slice(&err), result.err.limit);
    if (result.compile)
        check_stream(json_member(json, "compile"), "stderr", buffer_slice(&warnings),
                     result.compile->err.limit);
    check_files(json, result.files);

    /* Room is not wasted: what its limit kept is cut only in a result that is large. */
    bool was_cut = result.out.limit >= out.size && json_member(json, "stdout_truncated");
    assert_property(!was_cut || text.size > room / 4);
}

TEST(a_result_fits_and_keeps_the_start_and_the_end_of_each_stream)
{
    for_each_seed(300, try_one_result);
}

int main(void)
{
    return run_all_tests();
}
