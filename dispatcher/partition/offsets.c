#include "dispatcher/partition/offsets.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

/* The metadata is "sandq1 GENERATION CEILING UNSURE_BELOW". A later release may add words. */
#define METADATA_MARK "sandq1 "

static void set_generation(char generation[TOKEN_TEXT_SIZE], const char *text)
{
    snprintf(generation, TOKEN_TEXT_SIZE, "%.*s", (int)strcspn(text, " "), text);
}

struct commit commit_parse(int64_t offset, struct slice metadata)
{
    struct commit commit = {.offset = offset < 0 ? NO_OFFSET : offset};
    char text[COMMIT_METADATA_SIZE];
    snprintf(text, sizeof text, "%.*s", (int)MIN(metadata.size, sizeof text),
             metadata.data ? metadata.data : "");
    if (offset < 0 || strncmp(text, METADATA_MARK, strlen(METADATA_MARK)) != 0)
        return commit;

    char *at = text + strlen(METADATA_MARK);
    set_generation(commit.generation, at);
    at += strcspn(at, " ");
    commit.ceiling = strtoll(at, &at, 10);
    commit.unsure_below = strtoll(at, &at, 10);
    return commit;
}

void commit_format(const struct commit *commit, char metadata[COMMIT_METADATA_SIZE])
{
    snprintf(metadata, COMMIT_METADATA_SIZE, METADATA_MARK "%s %" PRId64 " %" PRId64, commit->generation,
             commit->ceiling, commit->unsure_below);
}

bool commit_equal(const struct commit *a, const struct commit *b)
{
    return a->offset == b->offset && a->ceiling == b->ceiling && a->unsure_below == b->unsure_below &&
           strcmp(a->generation, b->generation) == 0;
}

struct offsets offsets_adopt(const struct commit *commit, const char *generation)
{
    bool after_loss = commit->generation[0] && strcmp(commit->generation, generation) != 0;
    struct offsets offsets = {
        .after_loss = after_loss,
        .position = MAX(commit->offset, 0),
        .lowest_unfinished = NO_OFFSET,
        .seen = MAX(commit->offset, 0),
        .sent_below = commit->ceiling,
        .unsure_below = after_loss ? commit->ceiling : commit->unsure_below,
        .confirmed = *commit,
    };
    set_generation(offsets.generation, generation);
    return offsets;
}

static int64_t done_below(const struct offsets *offsets)
{
    bool has_unfinished = offsets->lowest_unfinished != NO_OFFSET;
    return has_unfinished ? MIN(offsets->lowest_unfinished, offsets->position) : offsets->position;
}

void offsets_change_generation(struct offsets *offsets, const char *generation)
{
    set_generation(offsets->generation, generation);
    offsets->after_loss = true;
    offsets->position = offsets->seen = done_below(offsets);
    offsets->lowest_unfinished = NO_OFFSET;
    offsets->unsure_below = offsets->sent_below;
}

void offsets_note_read(struct offsets *offsets, int64_t offset)
{
    offsets->seen = offset + 1;
    /* The position goes back when the topic was re-created. */
    offsets->position = MIN(offsets->position, offset);
}

void offsets_note_sent(struct offsets *offsets, int64_t offset)
{
    offsets->sent_below = MAX(offsets->sent_below, offset + 1);
}

void offsets_note_length(struct offsets *offsets, int64_t end)
{
    offsets->sent_below = MIN(offsets->sent_below, end);
    offsets->unsure_below = MIN(offsets->unsure_below, end);
}

void offsets_note_end(struct offsets *offsets, int64_t end)
{
    offsets->seen = end;
    offsets_note_length(offsets, end);
}

bool offsets_has_commit(const struct offsets *offsets)
{
    return strcmp(offsets->confirmed.generation, offsets->generation) == 0;
}

static int64_t confirmed_ceiling(const struct offsets *offsets)
{
    return offsets_has_commit(offsets) ? offsets->confirmed.ceiling : 0;
}

bool offsets_is_below_ceiling(const struct offsets *offsets, int64_t offset)
{
    return offset < confirmed_ceiling(offsets);
}

bool offsets_wants_higher_ceiling(const struct offsets *offsets)
{
    return confirmed_ceiling(offsets) - offsets->seen < CEILING_STEP / 2;
}

struct commit offsets_next_commit(const struct offsets *offsets, bool is_last)
{
    int64_t ceiling =
        offsets_wants_higher_ceiling(offsets) ? offsets->seen + CEILING_STEP : confirmed_ceiling(offsets);
    struct commit commit = {
        .offset = done_below(offsets),
        .ceiling = is_last ? offsets->sent_below : MAX(ceiling, offsets->sent_below),
        .unsure_below = offsets->unsure_below,
    };
    set_generation(commit.generation, offsets->generation);
    return commit;
}

struct commit offsets_least_commit(const struct offsets *offsets)
{
    bool suffices = offsets_has_commit(offsets) && !offsets_wants_higher_ceiling(offsets);
    return suffices ? offsets->confirmed : offsets_next_commit(offsets, false);
}
