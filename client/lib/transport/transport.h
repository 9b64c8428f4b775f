/* The interface of a transport, which carries jobs to a worker and brings their results back. */
#pragma once

#include "client/lib/transport/poll_set.h"
#include "common/base/buffer.h"
#include "common/config/settings.h"
#include "common/protocol/inbox.h"
#include "common/protocol/problem.h"
#include "common/protocol/topics.h"
#include "sandq/sandq.h"

#include <inttypes.h>

struct outgoing_job {
    uint64_t number; /* counts the jobs that the transport has accepted, from 0 */
    enum sandq_queue queue;
    struct slice text;
    const json_t *object;    /* `text`, parsed */
    const char *sender_mark; /* of a recorded batch's job, or NULL */
    int32_t batch_inbox;     /* with `sender_mark`: where the batch's results are copied, or NO_INBOX */
    bool is_alone;           /* the client waits for no other job's result, and has recorded no batch */
};

struct incoming_result {
    bool is_foreign; /* the result of another client's job, which has no number */
    uint64_t number;
    struct buffer text;     /* the result, or else the job that `refusal` is about */
    struct problem refusal; /* set if an accepted job could not be sent after all */
};

/* Where a job's record is. `topic` lives as long as the transport. */
struct job_position {
    const char *topic;
    int32_t partition;
    int64_t offset;
};

struct waiting_jobs {
    bool is_in_topic[JOB_TOPIC_COUNT];
    int64_t oldest_wall_ms; /* when the first was submitted */
};

/* The client's callbacks, which a transport calls from within its `send` and `receive`. */
struct transport_listener {
    void (*taken)(struct transport_listener *listener, uint64_t number, struct job_position position);

    /* NULL if no events are wanted. `number` is NULL unless the event is about a job of this client's. */
    void (*event)(struct transport_listener *listener, const uint64_t *number, struct slice text);
    bool wants_all_events;
    bool wants_labelled_results; /* also those of other clients' jobs */

    /* Gets each record of NS.batches, once the transport follows that topic. */
    void (*batch_record)(struct transport_listener *listener, struct slice key, struct slice text);

    /* When the oldest job without a result was sent, or else now, on the wall clock. */
    int64_t (*oldest_sent_ms)(struct transport_listener *listener);

    /* Selects the jobs that were already waiting at the previous call. False if there are none. */
    bool (*select_waiting)(struct transport_listener *listener, struct waiting_jobs *waiting);

    /* Whether the dispatchers have finished a selected job. `job_offsets` is from job_offsets_read(). */
    bool (*lacks_results)(struct transport_listener *listener, const json_t *job_offsets);

    /* Whether a selected job is lost, unless Kafka has its result by now. */
    bool (*has_lost_jobs)(struct transport_listener *listener, const json_t *job_offsets);

    /* Gives a result to each selected job that is lost. A failure sets the client's error. */
    int (*end_lost_jobs)(struct transport_listener *listener, const json_t *job_offsets);
};

struct transport {
    /* Returns 0, -EAGAIN or a failure. A job that can never be sent gives 0 and a `problem`. */
    int (*send)(struct transport *transport, const struct outgoing_job *job, struct problem *problem,
                struct error *error);

    /* Returns 1 with a result, which may be a duplicate. After 0, the poll set tells when there is more. */
    int (*receive)(struct transport *transport, struct incoming_result *incoming, struct error *error);

    void (*destroy)(struct transport *transport);

    /* The rest are NULL in a transport without topics. */

    /* Makes `receive` read a topic from now on, and blocks. */
    int (*follow)(struct transport *transport, const char *topic, struct error *error);

    /* Does the same for another client's inbox, unless the transport reads all results anyway. */
    int (*follow_inbox)(struct transport *transport, int32_t partition, struct error *error);

    /* Where the client's results are copied, or NO_INBOX if the transport reads all results. */
    int32_t (*inbox)(struct transport *transport);
};

/* The settings, the poll set and the listener must outlive the transport. */
int kafka_transport_new(const struct settings *settings, const struct poll_set *poll_set,
                        struct transport_listener *listener, struct transport **transport,
                        struct error *error);

/* `worker_flags` is an argz vector: each flag ends in a NUL. */
int local_transport_new(const struct settings *settings, const struct poll_set *poll_set,
                        struct transport_listener *listener, const char *worker_path,
                        struct slice worker_flags, struct transport **transport, struct error *error);

static inline void problem_job_too_large(struct problem *problem, int64_t max_record_bytes)
{
    problem_set(problem, PROBLEM_TOO_LARGE, NULL,
                "the job is larger than a record may be: %" PRId64 " bytes (max-record-bytes)",
                max_record_bytes);
}
