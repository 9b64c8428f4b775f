#include "dispatcher/vouching.h"
#include "tests/unit/common/unit.h"

TEST(records_in_a_stream_need_only_the_round_that_its_first_needed)
{
    struct pace pace = {0};
    for (int i = 0; i < 100; i++)
        assert_int_equal(pace_note_record(&pace, i, 10000 + 10 * i), 10000);
    assert_int_equal(pace_note_record(&pace, 100, 11100), 11100);
}

TEST(a_slow_round_is_no_pause)
{
    struct pace pace = {0};
    pace_note_record(&pace, 0, 10000);
    pace_note_release(&pace, 11000);
    assert_int_equal(pace_note_record(&pace, 1, 11001), 10000);
}

TEST(a_long_partition_needs_only_a_round_of_the_last_seconds)
{
    assert_int_equal(pace_note_record(&(struct pace){0}, 1000000, 20000), 15000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(records_in_a_stream_need_only_the_round_that_its_first_needed),
        cmocka_unit_test(a_slow_round_is_no_pause),
        cmocka_unit_test(a_long_partition_needs_only_a_round_of_the_last_seconds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
