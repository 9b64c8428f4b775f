#include "dispatcher/partition/read_ahead.h"
#include "tests/unit/unit.h"

#define AUTO_READ_AHEAD CLEANUP(read_ahead_release)

static const struct cancel_filter filter = {"t b * *", 100, 5};
static const struct filter_state wanted = {.latest = 5, .wanted = 5, .scanned_to = 8};
static const struct flow_table flows = {.limits.window = {8, 1000}, .scanned = 200};

static void learn_filter(struct read_ahead *ahead)
{
    read_ahead_init(ahead);
    read_ahead_add_filters(ahead, &filter, 1);
}

TEST(it_looks_only_for_cancelled_jobs_below_the_limit)
{
    AUTO_READ_AHEAD struct read_ahead ahead;
    learn_filter(&ahead);
    assert_int_equal(read_ahead_resume_point(&ahead, &wanted, &flows), 8);
    assert_true(read_ahead_wants(&ahead, "t b id ", 99));
    assert_false(read_ahead_wants(&ahead, "t b id ", 100));
    assert_false(read_ahead_wants(&ahead, "t  b ", 99));
    assert_false(read_ahead_wants(&ahead, "u b id ", 99));
}

TEST(it_waits_until_it_knows_every_filter)
{
    AUTO_READ_AHEAD struct read_ahead ahead;
    read_ahead_init(&ahead);
    assert_int_equal(read_ahead_resume_point(&ahead, &wanted, &flows), NO_OFFSET);
}

TEST(it_waits_for_the_scan_and_for_results)
{
    AUTO_READ_AHEAD struct read_ahead ahead;
    learn_filter(&ahead);
    struct flow_table unscanned = flows, full = flows;
    unscanned.scanned = wanted.scanned_to;
    full.read_ahead.jobs = MAX_READ_AHEAD_JOBS;
    assert_int_equal(read_ahead_resume_point(&ahead, &wanted, &unscanned), NO_OFFSET);
    assert_int_equal(read_ahead_resume_point(&ahead, &wanted, &full), NO_OFFSET);
}

TEST(a_pass_ends_at_the_highest_limit)
{
    AUTO_READ_AHEAD struct read_ahead ahead;
    learn_filter(&ahead);
    struct scanned_range range = read_ahead_begin(&ahead, &wanted);
    read_ahead_note_read(&ahead, &range, 99);
    assert_false(range.is_last);
    read_ahead_note_read(&ahead, &range, 100);
    assert_true(range.is_last);
}

TEST(a_filter_is_kept_for_a_loss_until_the_commit_has_passed_it)
{
    AUTO_READ_AHEAD struct read_ahead ahead;
    learn_filter(&ahead);
    read_ahead_forget_passed(&ahead, 99, 200);
    read_ahead_note_loss(&ahead);
    assert_true(ahead.must_restore);
    read_ahead_forget_passed(&ahead, 100, 200);
    read_ahead_note_loss(&ahead);
    assert_false(ahead.must_restore);
}

int main(void)
{
    return run_all_tests();
}
