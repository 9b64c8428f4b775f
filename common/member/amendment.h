/* What to publish instead of an outcome that Kafka has refused. Pure. */
#pragma once

#include "common/kafka/kafka.h"
#include "common/redis/stored.h"

enum amendment {
    AMENDMENT_NONE,     /* other bytes would fare no better, so the same are tried again */
    AMENDMENT_REROUTED, /* the same result, to the usual topic and with `reply_error` */
    AMENDMENT_REPLACED, /* an error, as the result is too large */
    AMENDMENT_DROPPED,  /* an event has no other topic to go to, and is not worth waiting for */
};

/* Whether the failure says nothing of the record. */
bool delivery_failure_is_passing(rd_kafka_resp_err_t failure);

/* Both outcomes are encoded. `amended` is written for the second and the third. */
enum amendment outcome_amend(struct slice refused, rd_kafka_resp_err_t failure, struct buffer *amended);
