#include "worker/ops/processes/scrollback.h"

#include "common/base/utf8.h"
#include "common/json/text.h"
#include "tests/unit/unit.h"

#define AUTO_SCROLLBACK CLEANUP(scrollback_release)
#define AUTO_PAGE CLEANUP(scrollback_page_release)

TEST(what_was_dropped_is_counted_with_the_rest_of_a_broken_character)
{
    AUTO_SCROLLBACK struct scrollback scrollback = {0};
    scrollback_append(&scrollback, BYTES("abc€def"));
    scrollback_keep(&scrollback, 5);
    AUTO_PAGE struct scrollback_page page = scrollback_read(&scrollback, 1, 100, true);
    assert_slice_is(page.text, "def");
    assert_int_equal(page.dropped, 5);
    assert_int_equal(page.next, 9);
}

TEST(a_character_is_text_in_the_page_that_ends_it)
{
    AUTO_SCROLLBACK struct scrollback scrollback = {0};
    AUTO_BUFFER struct buffer text = {0};
    const struct slice bytes = BYTES("a😀€");
    for (size_t at = 0; at < bytes.size; at++) {
        scrollback_append(&scrollback, (struct slice){bytes.data + at, 1});
        AUTO_PAGE struct scrollback_page page = scrollback_read(&scrollback, at, 100, true);
        assert_int_equal(page.bytes.size, 1);
        buffer_printf(&text, "%s|", buffer_slice(&page.text).data);
    }
    assert_slice_is(text, "a||||😀|||€|");
}

TEST(half_a_character_is_not_held_back_at_the_very_end)
{
    AUTO_SCROLLBACK struct scrollback scrollback = {0};
    scrollback_append(&scrollback, BYTES("a\xE2\x82"));
    AUTO_PAGE struct scrollback_page page = scrollback_read(&scrollback, 0, 100, false);
    assert_slice_is(page.text, "a\xE2\x82");
}

TEST(pages_fit_any_room_and_are_cut_between_characters)
{
    const struct slice bytes = BYTES("\0\1\"\\\n€😀\xFF\x80plain é\xE2\x82 text😀😀😀😀😀😀😀😀\t\t\t\t\t\t\t\t.");
    AUTO_SCROLLBACK struct scrollback scrollback = {0};
    scrollback_append(&scrollback, bytes);
    for (size_t room = 16; room < 200; room++) {
        AUTO_BUFFER struct buffer all = {0}, all_text = {0}, repaired = {0};
        utf8_append_repaired(&repaired, bytes);
        while (all.size < bytes.size) {
            AUTO_PAGE struct scrollback_page page = scrollback_read(&scrollback, all.size, room, true);
            AUTO_JSON json_t *text = json_from_bytes(buffer_slice(&page.text));
            AUTO_JSON json_t *exact = json_base64(buffer_slice(&page.bytes));
            assert_in_range(json_text_size(text) + json_text_size(exact) - strlen("\"\"\"\""), 1, room);
            utf8_append_repaired(&all_text, buffer_slice(&page.text));
            buffer_append(&all, page.bytes.data, page.bytes.size);
        }
        assert_true(slice_equal(buffer_slice(&all), bytes));
        assert_true(slice_equal(buffer_slice(&all_text), buffer_slice(&repaired)));
    }
}

int main(void)
{
    return run_all_tests();
}
