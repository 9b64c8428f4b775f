/* The calls by which a dispatcher brings one partition's records to Redis. They behave as those of calls.h.
 */
#pragma once

#include "common/protocol/refusal.h"
#include "common/redis/store.h"
#include "common/redis/stored.h"

enum {
    PARTITION_NAME_SIZE = TOPIC_NAME_SIZE + 16,
    MAX_SCOUTED_JOBS = 512, /* unfinished, of one partition */
};

/* As Redis knows the partition. */
void partition_name_of(const struct settings *settings, const char *topic, int32_t index,
                       char name[PARTITION_NAME_SIZE]);

struct admission {
    const struct stored_record *record;
    const struct job *job; /* NULL where the record is refused */
    struct slice outcome;  /* then its encoded result */
    enum topic topic;
    const char *needs; /* words that a worker must offer */
    const char *tag;   /* what a cancel knows it by, or NULL */
    bool may_have_run;
};

struct argument_list {
    struct command items;
    int64_t count;
};

/* For the two lists that pair a name with an offset: partitions' ends, and vetoes. */
void limit_list_add(struct argument_list *list, const char *name, int64_t offset);

/* Zeroed is empty. */
struct batch {
    struct command records;
    int64_t jobs, bytes;
    struct argument_list cancels;
    struct argument_list ends; /* of every partition of the job topics; needed where there are cancels */
};

/* In the order of offsets. */
void batch_add(struct batch *batch, const struct settings *settings, const struct admission *admission);
void batch_release(struct batch *batch);

/* A cancel's standing order for a partition's unread records. See lua/lib/vetoes.lua. */
struct veto {
    const char *pattern;
    int64_t limit;
    int64_t number;
};

/* Zeroed where the partition has none. */
struct veto_state {
    int64_t latest, wanted, done, pass; /* numbers of vetoes */
    int64_t scouted_to;
};

struct window {
    int64_t jobs, bytes;
    int64_t lowest_unfinished; /* -1 if there is none */
    int64_t jobs_beside, bytes_beside;
    struct veto_state vetoes;
    int64_t admitted_below; /* by any dispatcher */
};

/* `window` is NULL on failure. `news` are the next vetoes after the one that was known. */
typedef void store_window_fn(void *context, const struct window *window, const struct veto *news,
                             size_t count);

/* Where the caller stands in the partition. */
struct standing {
    const struct settings *settings;
    const char *partition;
    int64_t position;
    int64_t known_veto;
    bool after_loss; /* Kafka remembers an earlier generation */
};

/* `restored` are vetoes that Redis has lost. An empty batch just reads the window. */
void store_admit(struct store *store, const struct standing *standing, const struct argument_list *restored,
                 const struct batch *batch, store_window_fn *admitted, void *context);

/* Records that were read ahead, and searched for the jobs of the vetoes up to number `pass`. */
struct stretch {
    int64_t pass;
    int64_t from, to;
    bool is_last;
};

void store_admit_scouted(struct store *store, const struct standing *standing, const struct stretch *stretch,
                         const struct batch *batch, store_window_fn *admitted, void *context);
