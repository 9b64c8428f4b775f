/* How jobs reach a worker and results come back: through Kafka, or through a local worker's pipes. */
#pragma once

#include "client/lib/doorbell.h"
#include "common/base/buffer.h"
#include "common/config/settings.h"
#include "common/protocol/problem.h"
#include "common/protocol/topics.h"
#include "sandq/sandq.h"

struct outgoing {
    uint64_t number; /* counts the jobs that the transport has accepted, from 0 */
    enum sandq_queue queue;
    struct slice text;
    const json_t *object;    /* `text`, parsed */
    const char *sender_mark; /* of a recorded batch's job, or NULL */
};

struct arrival {
    bool is_foreign; /* the result of another client's job, which has no number */
    uint64_t number;
    struct buffer text;     /* the result, or else the job that `refusal` is about */
    struct problem refusal; /* where a job that was accepted could not be sent after all */
};

/* Where a job's record is. `topic` lives as long as the transport. */
struct whereabouts {
    const char *topic;
    int32_t partition;
    int64_t offset;
};

struct waiting_jobs {
    bool is_in_topic[JOB_TOPIC_COUNT];
    int64_t oldest_wall_ms; /* when the first was submitted */
};

/* What a transport tells on the side, from within its `send` and `receive`. */
struct listener {
    void (*taken)(struct listener *listener, uint64_t number, struct whereabouts whereabouts);

    /* NULL if no events are wanted. `number` is NULL for one that is not about a job of this client's. */
    void (*event)(struct listener *listener, const uint64_t *number, struct slice text);
    bool wants_all_events;
    bool wants_labelled_results; /* also those of other clients' jobs */

    /* A record of NS.batches, once the transport follows that topic. */
    void (*batch_record)(struct listener *listener, struct slice key, struct slice text);

    /* Marks the jobs that have waited since the call before, for the next two. False if there are none. */
    bool (*mark_waiting)(struct listener *listener, struct waiting_jobs *waiting);

    /* Whether the dispatchers have finished a marked job. `job_offsets` is from job_offsets_read(). */
    bool (*lacks_results)(struct listener *listener, const json_t *job_offsets);

    /* Answers each marked job whose result will not come. A failure is described in the client's error. */
    int (*end_lost_jobs)(struct listener *listener, const json_t *job_offsets);
};

struct transport {
    /* Returns 0, -EAGAIN or a failure. A job that can never be sent gives 0 and a `problem`. */
    int (*send)(struct transport *transport, const struct outgoing *job, struct problem *problem,
                struct error *error);

    /* Returns 1 with a result, which may be a duplicate, or 0: then the doorbell sounds when there is more.
     */
    int (*receive)(struct transport *transport, struct arrival *arrival, struct error *error);

    void (*destroy)(struct transport *transport);

    /* Has `receive` read a result topic from now on. It blocks. NULL in a transport without topics. */
    int (*follow)(struct transport *transport, const char *topic, struct error *error);
};

/* The settings, the doorbell and the listener outlive the transport. */
int kafka_transport_new(const struct settings *settings, const struct doorbell *doorbell,
                        struct listener *listener, struct transport **transport, struct error *error);

/* Each of `worker_flags` ends in a NUL. */
int local_transport_new(const struct settings *settings, const struct doorbell *doorbell,
                        struct listener *listener, const char *worker_path, struct slice worker_flags,
                        struct transport **transport, struct error *error);
