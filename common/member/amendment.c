#include "common/member/amendment.h"

#include "common/alloc/alloc.h"

bool delivery_failure_is_passing(rd_kafka_resp_err_t failure)
{
    return failure == RD_KAFKA_RESP_ERR__QUEUE_FULL || failure == RD_KAFKA_RESP_ERR__FATAL ||
           failure == RD_KAFKA_RESP_ERR__PURGE_QUEUE || failure == RD_KAFKA_RESP_ERR__PURGE_INFLIGHT ||
           failure == RD_KAFKA_RESP_ERR__MSG_TIMED_OUT || failure == RD_KAFKA_RESP_ERR__TRANSPORT ||
           failure == RD_KAFKA_RESP_ERR_OUT_OF_ORDER_SEQUENCE_NUMBER ||
           failure == RD_KAFKA_RESP_ERR_UNKNOWN_PRODUCER_ID || failure == RD_KAFKA_RESP_ERR__DESTROY ||
           failure == RD_KAFKA_RESP_ERR__UNKNOWN_PARTITION;
}

enum amendment outcome_amend(struct slice refused, rd_kafka_resp_err_t failure, struct buffer *amended)
{
    struct outcome outcome;
    if (delivery_failure_is_passing(failure) || !outcome_decode(refused, &outcome))
        return AMENDMENT_NONE;
    if (!outcome.status.data)
        return AMENDMENT_DROPPED;

    AUTO_BUFFER struct buffer value = {0};
    enum amendment amendment = outcome.reply_topic.data ? AMENDMENT_REROUTED : AMENDMENT_REPLACED;
    if (amendment == AMENDMENT_REROUTED) {
        AUTO_FREE char *topic = alloc_copy(outcome.reply_topic.data, outcome.reply_topic.size);
        result_append_with_reply_error(&value, outcome.value, topic, rd_kafka_err2str(failure));
        outcome.reply_topic = (struct slice){0};
    } else {
        if (failure != RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE)
            return AMENDMENT_NONE;
        result_append_undeliverable(&value, outcome.value, rd_kafka_err2str(failure));
        outcome.status = slice_of("error");
        if (value.size >= outcome.value.size)
            return AMENDMENT_NONE;
    }
    alloc_require(!value.failed);
    outcome.value = buffer_slice(&value);
    outcome_encode(&outcome, amended);
    return amendment;
}
