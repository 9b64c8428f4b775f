/* How jobs reach a worker and results come back: through Kafka, or through a local worker's pipes. */
#pragma once

#include "client/lib/doorbell.h"
#include "common/base/buffer.h"
#include "common/config/settings.h"
#include "common/protocol/problem.h"
#include "sandq/sandq.h"

struct outgoing {
    uint64_t number; /* counts the jobs that the transport has accepted, from 0 */
    enum sandq_queue queue;
    struct slice text;
    const json_t *object; /* `text`, parsed */
};

struct arrival {
    uint64_t number;
    struct buffer text;     /* the result, or else the job that `refusal` is about */
    struct problem refusal; /* where a job that was accepted could not be sent after all */
};

struct transport {
    /* Returns 0, -EAGAIN or a failure. A job that can never be sent gives 0 and a `problem`. */
    int (*send)(struct transport *transport, const struct outgoing *job, struct problem *problem,
                struct error *error);

    /* Returns 1 with a result, which may be a duplicate, or 0: then the doorbell sounds when there is more.
     */
    int (*receive)(struct transport *transport, struct arrival *arrival, struct error *error);

    void (*destroy)(struct transport *transport);
};

/* The settings and the doorbell outlive the transport. */
int kafka_transport_new(const struct settings *settings, const struct doorbell *doorbell,
                        struct transport **transport, struct error *error);

/* Each of `worker_flags` ends in a NUL. */
int local_transport_new(const struct settings *settings, const struct doorbell *doorbell,
                        const char *worker_path, struct slice worker_flags, struct transport **transport,
                        struct error *error);
