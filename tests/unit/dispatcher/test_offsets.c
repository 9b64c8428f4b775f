#include "dispatcher/partition/offsets.h"
#include "tests/unit/unit.h"

static const struct commit none = {.offset = NO_OFFSET};

static void admit(struct offsets *offsets, int64_t from, int64_t to, int64_t lowest_unfinished)
{
    for (int64_t offset = from; offset < to; offset++) {
        offsets_note_read(offsets, offset);
        offsets_note_sent(offsets, offset);
    }
    offsets->position = to;
    offsets->lowest_unfinished = lowest_unfinished;
}

TEST(metadata_of_version_1_is_read_and_written)
{
    struct commit commit = commit_parse(7, slice_of("sandq1 00ff 300 12 later"));
    assert_true(commit_equal(&commit, &(struct commit){7, 300, 12, "00ff"}));
    char metadata[COMMIT_METADATA_SIZE];
    commit_format(&commit, metadata);
    assert_string_equal(metadata, "sandq1 00ff 300 12");

    commit = commit_parse(7, slice_of("reset by an operator"));
    assert_true(commit_equal(&commit, &(struct commit){.offset = 7}));
}

TEST(the_commit_stops_at_the_lowest_unfinished_record)
{
    struct offsets offsets = offsets_adopt(&none, "a");
    admit(&offsets, 0, 10, 3);
    assert_int_equal(offsets_next_commit(&offsets, false).offset, 3);
    offsets.lowest_unfinished = NO_OFFSET;
    assert_int_equal(offsets_next_commit(&offsets, false).offset, 10);
}

TEST(the_commit_never_passes_what_this_owner_has_read)
{
    struct offsets offsets = offsets_adopt(&(struct commit){5, 300, 0, "a"}, "a");
    admit(&offsets, 5, 8, 20);
    assert_int_equal(offsets_next_commit(&offsets, false).offset, 8);
    offsets_note_read(&offsets, 0);
    assert_int_equal(offsets_next_commit(&offsets, false).offset, 0);
}

TEST(the_ceiling_counts_only_once_confirmed_and_rises_in_steps)
{
    struct offsets offsets = offsets_adopt(&none, "a");
    assert_false(offsets_is_below_ceiling(&offsets, 0));
    offsets.confirmed = offsets_next_commit(&offsets, false);
    assert_true(offsets_is_below_ceiling(&offsets, CEILING_STEP - 1));
    assert_false(offsets_is_below_ceiling(&offsets, CEILING_STEP));

    admit(&offsets, 0, 10, NO_OFFSET);
    assert_int_equal(offsets_next_commit(&offsets, false).ceiling, CEILING_STEP);
    admit(&offsets, 10, 200, NO_OFFSET);
    assert_int_equal(offsets_next_commit(&offsets, false).ceiling, 200 + CEILING_STEP);
    assert_int_equal(offsets_next_commit(&offsets, true).ceiling, 200);
}

TEST(a_new_owner_after_a_loss_is_unsure_up_to_the_ceiling_or_the_end)
{
    struct offsets offsets = offsets_adopt(&(struct commit){5, 300, 0, "a"}, "b");
    assert_true(offsets.after_loss);
    assert_true(offsets.unsure_below > 299);
    assert_true(offsets.unsure_below <= 300);
    assert_false(offsets_is_below_ceiling(&offsets, 5));

    /* The next owner is just as unsure. */
    struct commit handed_over = offsets_next_commit(&offsets, false);
    offsets = offsets_adopt(&handed_over, "b");
    assert_true(offsets.unsure_below > 299);
    offsets_note_end(&offsets, 20);
    assert_true(offsets.unsure_below <= 20);
}

TEST(an_owner_that_lives_through_a_loss_is_unsure_only_of_what_it_sent)
{
    struct offsets offsets = offsets_adopt(&none, "a");
    offsets.confirmed = offsets_next_commit(&offsets, false);
    admit(&offsets, 0, 10, 4);
    offsets_change_generation(&offsets, "b");
    assert_int_equal(offsets.position, 4);
    assert_true(offsets.unsure_below > 9);
    assert_true(offsets.unsure_below <= 10);
    assert_false(offsets_is_below_ceiling(&offsets, 10));
}

TEST(an_awaited_round_writes_only_for_a_new_generation_or_a_higher_ceiling)
{
    struct offsets offsets = offsets_adopt(&(struct commit){5, 300, 0, "a"}, "a");
    admit(&offsets, 5, 10, NO_OFFSET);
    assert_true(offsets_has_commit(&offsets));
    assert_int_equal(offsets_least_commit(&offsets).offset, 5);
    admit(&offsets, 10, 290, NO_OFFSET);
    assert_int_equal(offsets_least_commit(&offsets).ceiling, 290 + CEILING_STEP);

    offsets_change_generation(&offsets, "b");
    assert_false(offsets_has_commit(&offsets));
    assert_string_equal(offsets_least_commit(&offsets).generation, "b");
}

int main(void)
{
    return run_all_tests();
}
