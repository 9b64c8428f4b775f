/* Offset tracking against a model of one partition, under any order of progress, crashes and losses. */
#include "dispatcher/partition/offsets.h"
#include "tests/unit/property.h"

#include "common/base/cleanup.h"

#include <stdio.h>

enum {
    RECORDS = 4 * CEILING_STEP,
    STEPS = 400,
    MAX_BURST = 100,
};

/* Every record is a session's job, as those have the most to lose. */
static struct world {
    int64_t produced;
    struct commit committed; /* in Kafka */
    bool was_sent[RECORDS], has_result[RECORDS];

    int generation; /* these three are in Redis */
    int64_t mark;
    bool is_open[RECORDS];

    struct offsets offsets; /* these in the dispatcher */
    int64_t next_read;
    bool has_commit_in_flight;
    struct commit in_flight;
} world;

static const char *generation(void)
{
    static char text[TOKEN_TEXT_SIZE];
    snprintf(text, sizeof text, "%d", world.generation);
    return text;
}

static void refresh_window(void)
{
    world.offsets.lowest_unfinished = NO_OFFSET;
    for (int64_t offset = RECORDS - 1; offset >= 0; offset--)
        if (world.is_open[offset])
            world.offsets.lowest_unfinished = offset;
}

static void produce(void)
{
    world.produced += (int64_t)any_below(MAX_BURST);
    if (world.produced > RECORDS)
        world.produced = RECORDS;
}

static void admit(int64_t offset)
{
    offsets_note_sent(&world.offsets, offset);
    if (offset < world.mark)
        return;
    assert_property(!world.was_sent[offset] || offset < world.offsets.unsure_below);
    assert_property(world.generation > 0 || offset >= world.offsets.unsure_below);
    world.was_sent[offset] = world.is_open[offset] = true;
    world.mark = offset + 1;
}

static void read_on(void)
{
    for (size_t left = any_below(MAX_BURST); left > 0 && world.next_read < world.produced; left--) {
        offsets_note_read(&world.offsets, world.next_read);
        if (!offsets_is_below_ceiling(&world.offsets, world.next_read))
            break;
        admit(world.next_read++);
    }
    if (world.next_read == world.produced)
        offsets_note_end(&world.offsets, world.produced);
    world.offsets.position = world.next_read;
    refresh_window();
}

static void finish_some(void)
{
    for (size_t offset = 0; offset < RECORDS; offset++) {
        if (world.is_open[offset] && !one_in(16)) {
            world.is_open[offset] = false;
            world.has_result[offset] = true;
        }
    }
}

static void store(const struct commit *commit)
{
    char metadata[COMMIT_METADATA_SIZE];
    commit_format(commit, metadata);
    world.committed = commit_parse(commit->offset, slice_of(metadata));
    for (int64_t offset = 0; offset < world.committed.offset; offset++)
        assert_property(world.has_result[offset]);
}

/* A commit takes a while, and it or its answer can be lost. */
static void go_on_committing(void)
{
    if (!TAKE_AND_LEAVE(world.has_commit_in_flight, false)) {
        world.in_flight = offsets_next_commit(&world.offsets, false);
        world.has_commit_in_flight = true;
    } else if (!one_in(8)) {
        store(&world.in_flight);
        if (!one_in(8))
            world.offsets.confirmed = world.committed;
    }
}

static void take_over(void)
{
    world.has_commit_in_flight = false;
    world.offsets = offsets_adopt(&world.committed, generation());
    world.next_read = world.offsets.position;
}

static void hand_over(void)
{
    struct commit last = offsets_next_commit(&world.offsets, true);
    store(&last);
    take_over();
}

static void lose_redis(void)
{
    world.generation++;
    world.mark = 0;
    memset(world.is_open, 0, sizeof world.is_open);
    if (one_in(2)) {
        take_over();
    } else {
        offsets_change_generation(&world.offsets, generation());
        world.next_read = world.offsets.position;
    }
}

static void try_one_history(void)
{
    static void (*const progress[])(void) = {produce, read_on, finish_some, go_on_committing};
    static void (*const faults[])(void) = {take_over, hand_over, lose_redis};
    world = (struct world){.committed.offset = NO_OFFSET};
    take_over();
    for (int step = 0; step < STEPS; step++)
        (one_in(16) ? faults[any_below(LENGTH_OF(faults))] : progress[any_below(LENGTH_OF(progress))])();

    /* With no more faults, nothing stalls. */
    for (int step = 0; step < 10 * STEPS && world.committed.offset < RECORDS; step++)
        progress[any_below(LENGTH_OF(progress))]();
    assert_property(world.committed.offset == RECORDS);
}

TEST(no_job_is_passed_over_and_none_starts_twice_unnoticed)
{
    for_each_seed(500, try_one_history);
}

int main(void)
{
    return run_all_tests();
}
