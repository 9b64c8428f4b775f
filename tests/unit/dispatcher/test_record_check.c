#include "dispatcher/partition/record_check.h"
#include "tests/unit/unit.h"

TEST(by_default_replies_go_beneath_the_result_topic_only)
{
    struct settings settings = {.namespace = "ns"};
    assert_true(reply_topic_is_allowed(&settings, "ns.results.mine"));
    assert_true(reply_topic_is_allowed(&settings, "ns.results"));
    assert_false(reply_topic_is_allowed(&settings, "ns.results2"));
    assert_false(reply_topic_is_allowed(&settings, "other.results.mine"));
}

TEST(no_list_lets_a_reply_into_a_job_topic)
{
    struct settings settings = {.namespace = "ns", .reply_topics = "billing, *"};
    assert_true(reply_topic_is_allowed(&settings, "anything"));
    assert_false(reply_topic_is_allowed(&settings, "ns.jobs"));
    assert_false(reply_topic_is_allowed(&settings, "ns.jobs.bulk"));
    assert_false(reply_topic_is_allowed(&settings, "ns.control"));
    assert_false(reply_topic_is_allowed(&settings, "ns.results-inboxes"));
}

TEST(a_bad_job_cannot_use_its_refusal_to_reach_a_forbidden_topic)
{
    struct settings settings = {.namespace = "ns", .max_record_bytes = 1000000};
    struct stored_record record = {.value = slice_of("{\"reply_to\":\"payroll\",\"cod\":1}")};
    CLEANUP(checked_record_release) struct checked_record checked;
    record_check(&settings, &record, &checked);
    struct outcome outcome;
    assert_true(outcome_decode(buffer_slice(&checked.outcome), &outcome));
    assert_null(outcome.reply_topic.data);
    assert_slice_is(outcome.status, "rejected");
}

int main(void)
{
    return run_all_tests();
}
