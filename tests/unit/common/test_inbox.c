#include "common/base/cleanup.h"
#include "common/protocol/inbox.h"
#include "common/protocol/sender.h"
#include "tests/unit/unit.h"

TEST(a_prefix_is_read_back_as_it_was_written)
{
    for (int32_t partition = 0; partition < MAX_INBOXES; partition++) {
        char prefix[INBOX_PREFIX_SIZE];
        inbox_format_prefix((struct inbox){partition, partition % 2}, prefix);
        struct inbox inbox = inbox_in(slice_of(prefix));
        assert_int_equal(inbox.partition, partition);
        assert_int_equal(inbox.takes_events, partition % 2);
        assert_int_equal(inbox_skip_prefix(slice_of(prefix)).size, 0);
    }
}

TEST(a_header_names_both_an_inbox_and_a_sender)
{
    struct slice header = slice_of("inbox=17+events;token.3;batch=abc.2");
    struct sender sender;
    assert_int_equal(inbox_in(header).partition, 17);
    assert_slice_is(inbox_skip_prefix(header), "token.3;batch=abc.2");
    assert_true(sender_parse(header, &sender));
    assert_int_equal(sender.epoch, 2);
}

TEST(any_other_header_names_no_inbox)
{
    static const char *const headers[] = {
        NULL,        "",          "mine",           "inbox=",         "inbox=;",
        "inbox=1",   "inbox=-1;", "inbox=1024;",    "inbox=00001;",   "inbox=4294967297;",
        "inbox= 1;", "inbox=1x;", "inbox=+events;", "inbox=1+events", "x;inbox=1;",
    };
    for (size_t i = 0; i < LENGTH_OF(headers); i++) {
        struct slice header = slice_of(headers[i]);
        assert_int_equal(inbox_in(header).partition, NO_INBOX);
        assert_false(inbox_in(header).takes_events);
        assert_true(slice_equal(inbox_skip_prefix(header), header));
    }
    assert_int_equal(inbox_in((struct slice){"inbox=12;", 7}).partition, NO_INBOX);
}

int main(void)
{
    return run_all_tests();
}
