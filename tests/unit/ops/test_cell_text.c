#include "tests/unit/unit.h"

#include "common/json/text.h"
#include "worker/ops/contexts/cell_text.h"

TEST(a_request_ends_with_its_only_empty_word)
{
    AUTO_BUFFER struct buffer text = {0};
    AUTO_JSON json_t *args = json_pack("[s]", ""), *env = json_pack("{ss sn}", "A", "=", "B");
    cell_request_append(&text, &(struct cell_request){.code = BYTES("a\0\0b"),
                                                      .workdir = "/w",
                                                      .cwd = "sub",
                                                      .new_path = "",
                                                      .args = args,
                                                      .env = env});
    const char *rest = memmem(text.data, text.size, "cwd=", strlen("cwd="));
    struct slice words = {rest, text.size - (size_t)(rest - text.data)};
    assert_slice_is(words, "cwd=/w/sub\0arg=\0env=A==\0code=a\0code=\0code=b\0\0");
}

TEST(a_value_is_cut_by_its_escaped_size_between_characters)
{
    static const char *const cases[][2] = {{"1234567", "1234567"}, {"éééé", "ééé"}, {"\1\1\1", "\1"}};
    for (size_t i = 0; i < LENGTH_OF(cases); i++) {
        AUTO_RESULT struct result result = {0};
        AUTO_JSON json_t *reply = json_pack("{ss}", "value", cases[i][0]);
        cell_reply_add_texts(reply, (struct cell_room){.value = 7}, &result);
        assert_string_equal(json_string_value(json_member(result.extras, "value")), cases[i][1]);
        assert_int_equal(json_is_true(json_member(result.extras, "value_truncated")), i > 0);
    }
}

TEST(a_reply_of_the_wrong_shape_still_gives_a_good_result)
{
    AUTO_RESULT struct result result = {0};
    AUTO_JSON json_t *reply =
        cell_reply_parse(BYTES("{\"value\":1,\"exception\":{\"type\":[]},\"figures\":[7,\"?\",\"QQ==\"]}\n"));
    cell_reply_add_texts(reply, cell_room_of(100000, 100), &result);
    cell_reply_add_figures(reply, &result);
    AUTO_BUFFER struct buffer text = {0};
    json_text_append(&text, result.extras);
    assert_string_equal(text.data,
                        "{\"value\":null,\"exception\":{\"type\":\"\",\"message\":\"\",\"traceback\":\"\"}}");
    assert_int_equal(json_array_size(result.files), 1);
}

TEST(a_reply_is_an_object_of_few_values)
{
    AUTO_BUFFER struct buffer commas = {0}, list = {0}, quoted = {0};
    for (int i = 0; i < 1000; i++)
        buffer_append_text(&commas, "{},");
    buffer_printf(&list, "{\"figures\":[%s{}]}", commas.data);
    buffer_printf(&quoted, "{\"value\":\"\\\"%s\"}", commas.data);
    AUTO_JSON json_t *good = cell_reply_parse(buffer_slice(&quoted));
    assert_non_null(good);
    assert_null(cell_reply_parse(buffer_slice(&list)));
    assert_null(cell_reply_parse(BYTES("[]")));
}

int main(void)
{
    return run_all_tests();
}
