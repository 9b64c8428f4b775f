#include "dispatcher/fetch/fetch_validation.h"
#include "tests/unit/unit.h"

static double read_record(struct topic_validation *topic, struct fetch_times *times, size_t queued,
                          double now_ms)
{
    fetch_times_note_entry(times, queued, now_ms);
    double earliest_round = validation_earliest_round(topic, times, now_ms);
    validation_note_passed(topic, times);
    return earliest_round;
}

TEST(records_in_a_stream_need_only_the_round_that_its_first_needed)
{
    struct topic_validation topic = {0};
    struct fetch_times times = {0};
    for (int now = 10000; now < 11000; now += 10) {
        fetch_times_note_empty(&times, now - 10);
        assert_true(read_record(&topic, &times, 0, now) <= 10000);
    }
    fetch_times_note_empty(&times, 11099);
    assert_int_equal(read_record(&topic, &times, 0, 11100), 11020);
}

TEST(records_that_were_fetched_together_share_a_round_however_slowly_they_are_read)
{
    struct topic_validation topic = {0};
    struct fetch_times times = {0};
    for (size_t read = 0; read <= 3; read++)
        assert_int_equal(read_record(&topic, &times, 3, 10000 + 1000 * (double)read), 9920);
}

TEST(a_later_fetch_needs_a_later_round_although_the_records_are_read_without_a_pause)
{
    struct topic_validation topic = {0};
    struct fetch_times times = {0};
    for (int now = 10000; now <= 11000; now += 10)
        assert_int_equal(read_record(&topic, &times, 100, now), 9920);
    assert_int_equal(read_record(&topic, &times, 100, 11010), 10930);
}

TEST(what_comes_after_a_seek_was_not_fetched_with_what_it_dropped)
{
    struct topic_validation topic = {0};
    struct fetch_times times = {0};
    read_record(&topic, &times, 100, 10000);
    fetch_times_note_seek(&times);
    assert_int_equal(read_record(&topic, &times, 0, 11000), 10920);
}

TEST(every_record_needs_a_round_of_the_last_seconds)
{
    struct topic_validation topic = {0};
    struct fetch_times times = {0};
    read_record(&topic, &times, 1, 10000);
    assert_int_equal(read_record(&topic, &times, 0, 20000), 15000);
}

int main(void)
{
    return run_all_tests();
}
