/*
 * Tracks how far one partition has got, and what may be committed. Pure.
 *
 *      commit       position    sent_below   ceiling
 * done   |  admitted   |    maybe    |          |   no session's job was admitted
 *
 * The commit stops at the lowest unfinished record. Its metadata has the ceiling, and a session's job is
 * admitted only below a ceiling that Kafka has confirmed. So if Redis loses its data, Kafka alone can say
 * which jobs may have started: those below the ceiling, which then becomes `unsure_below`.
 */
#pragma once

#include "common/base/digest.h"
#include "dispatcher/flows/flow.h"

#include <stdint.h>

enum {
    CEILING_STEP = 256,
    COMMIT_METADATA_SIZE = 80,
};

struct commit {
    int64_t offset; /* NO_OFFSET where the group has none */
    int64_t ceiling;
    int64_t unsure_below;
    char generation[TOKEN_TEXT_SIZE]; /* of Redis's data; empty where someone else made the commit */
};

struct offsets {
    char generation[TOKEN_TEXT_SIZE];
    bool after_loss;           /* an earlier generation is known to have existed */
    int64_t position;          /* every record below it has reached Redis */
    int64_t lowest_unfinished; /* or NO_OFFSET */
    int64_t seen;              /* one past the last record that the ceiling should cover */
    int64_t sent_below;        /* no session's job from here on was ever sent to Redis */
    int64_t unsure_below;
    struct commit confirmed;
};

/* Metadata of another version or another program is ignored. */
struct commit commit_parse(int64_t offset, struct slice metadata);
void commit_format(const struct commit *commit, char metadata[COMMIT_METADATA_SIZE]);
bool commit_equal(const struct commit *a, const struct commit *b);

/* Takes over from whoever made `commit`. */
struct offsets offsets_adopt(const struct commit *commit, const char *generation);

/* Redis has lost its data. Reading starts again at `position`. */
void offsets_change_generation(struct offsets *offsets, const char *generation);

void offsets_note_read(struct offsets *offsets, int64_t offset);
void offsets_note_sent(struct offsets *offsets, int64_t offset);

/* The partition has no record from `end` on, so nobody has admitted one. */
void offsets_note_length(struct offsets *offsets, int64_t end);

/* As offsets_note_length(), and all records below `end` have been read. */
void offsets_note_end(struct offsets *offsets, int64_t end);

/*
 * Nothing is admitted before there is a commit of this generation. Otherwise a later owner could start below
 * the first record that Redis knows, which looks like a re-created topic.
 */
bool offsets_has_commit(const struct offsets *offsets);

bool offsets_is_below_ceiling(const struct offsets *offsets, int64_t offset);
bool offsets_wants_higher_ceiling(const struct offsets *offsets);

/* The commit for a round that admission waits for. If possible it is the current one, which saves a write. */
struct commit offsets_least_commit(const struct offsets *offsets);

/* The commit to make now. The last one, after which nothing is admitted, has an exact ceiling. */
struct commit offsets_next_commit(const struct offsets *offsets, bool is_last);
