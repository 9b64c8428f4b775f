#include "dispatcher/partition/read_ahead.h"
#include "tests/unit/unit.h"

#define AUTO_READ_AHEAD CLEANUP(read_ahead_release)

static const struct settings settings = {.window_jobs = 8, .window_bytes = 1000};
static const struct cancel_filter filter = {"t b * *", 100, 5};
static const struct partition_window full = {.jobs = 8,
                                             .filters = {.latest = 5, .wanted = 5, .scanned_to = 8}};

static void start_reading_ahead(struct read_ahead *ahead)
{
    read_ahead_init(ahead);
    read_ahead_add_filters(ahead, &filter, 1);
    assert_int_equal(read_ahead_decide(ahead, &full, &settings, 1), READ_AHEAD_WAIT);
    assert_int_equal(read_ahead_decide(ahead, &full, &settings, 1 + READ_AHEAD_DELAY_MS), READ_AHEAD_START);
}

TEST(it_looks_only_for_cancelled_jobs_below_the_limit)
{
    AUTO_READ_AHEAD struct read_ahead ahead;
    start_reading_ahead(&ahead);
    assert_int_equal(ahead.range.from, 8);
    assert_true(read_ahead_wants(&ahead, "t b id ", 99));
    assert_false(read_ahead_wants(&ahead, "t b id ", 100));
    assert_false(read_ahead_wants(&ahead, "t  b ", 99));
    assert_false(read_ahead_wants(&ahead, "u b id ", 99));
}

TEST(it_stays_until_it_knows_every_filter)
{
    AUTO_READ_AHEAD struct read_ahead ahead;
    read_ahead_init(&ahead);
    assert_int_equal(read_ahead_decide(&ahead, &full, &settings, 1), READ_AHEAD_STAY);
}

static enum read_ahead_move move_after(int64_t read_to, int64_t confirmed_to, int64_t jobs)
{
    AUTO_READ_AHEAD struct read_ahead ahead;
    start_reading_ahead(&ahead);
    read_ahead_note_read(&ahead, read_to);
    struct partition_window window = full;
    window.jobs = jobs;
    window.filters.scanned_to = confirmed_to;
    return read_ahead_decide(&ahead, &window, &settings, 1000);
}

TEST(it_returns_at_the_end_or_out_of_step_or_when_jobs_run_low)
{
    assert_int_equal(move_after(50, 50, 5), READ_AHEAD_STAY);
    assert_int_equal(move_after(100, 100, 8), READ_AHEAD_RETURN);
    assert_int_equal(move_after(50, 8, 8), READ_AHEAD_RETURN);
    assert_int_equal(move_after(50, 50, 4), READ_AHEAD_RETURN);
}

TEST(a_filter_is_kept_for_a_loss_until_the_commit_has_passed_it)
{
    AUTO_READ_AHEAD struct read_ahead ahead;
    start_reading_ahead(&ahead);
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
