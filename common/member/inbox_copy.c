#include "common/member/inbox_copy.h"

#include "common/base/clock.h"
#include "common/log/log.h"

enum {
    /* A client may know of a new topic or partition before the broker's next probe tells this member. */
    UNKNOWN_INBOX_MS = 3000,
};

static bool is_unknown_topic(rd_kafka_resp_err_t failure)
{
    return failure == RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC || failure == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART;
}

static bool may_pass(struct inbox_copy *copy, rd_kafka_resp_err_t failure)
{
    if (!is_unknown_topic(failure) && failure != RD_KAFKA_RESP_ERR__UNKNOWN_PARTITION)
        return delivery_failure_is_transient(failure);
    if (copy->give_up_ms == 0)
        copy->give_up_ms = clock_monotonic_ms() + UNKNOWN_INBOX_MS;
    return clock_monotonic_ms() < copy->give_up_ms && !copy->copier->lacks_topic;
}

static void note_refusal(struct inbox_copy *copy, rd_kafka_resp_err_t failure)
{
    struct inbox_copier *copier = copy->copier;
    log_warning_throttled(
        &copier->next_warning_ms,
        "cannot copy a result to partition %d of %s: %s; its client will read everyone's results",
        (int)copy->partition, copier->topic, rd_kafka_err2str(failure));
    bool is_too_large =
        failure == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE || failure == RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE;
    copy->state = is_too_large && copy->state == COPY_DUE ? COPY_DUE_EMPTY : COPY_NOT_DUE;
    copier->lacks_topic = is_unknown_topic(failure);
}

static void on_delivery(struct delivery *delivery, rd_kafka_resp_err_t failure)
{
    struct inbox_copy *copy = (struct inbox_copy *)delivery;
    copy->must_pause = failure && may_pass(copy, failure);
    if (!failure) {
        copy->state = COPY_NOT_DUE;
        copy->copier->lacks_topic = false;
    } else if (!copy->must_pause) {
        note_refusal(copy, failure);
    }
    copy->reported(copy->context);
}

void inbox_copy_prepare(struct inbox_copy *copy, struct inbox_copier *copier, const struct outcome *result,
                        loop_fn *reported, void *context)
{
    int32_t partition = inbox_in(result->headers.correlation).partition;
    if (!copy->copier && partition != NO_INBOX)
        *copy = (struct inbox_copy){.delivery.report = on_delivery,
                                    .copier = copier,
                                    .partition = partition,
                                    .state = COPY_DUE,
                                    .reported = reported,
                                    .context = context};
}

void inbox_copy_set_held(struct inbox_copy *copy, bool is_held)
{
    if (TAKE_AND_LEAVE(copy->is_held, is_held) != is_held)
        copy->copier->held[copy->partition] += is_held ? 1 : -1;
}

void inbox_copy_produce(struct inbox_copy *copy, const struct outcome *result)
{
    struct outgoing_record record = {
        .topic = copy->copier->topic, .partition = &copy->partition, .content = *result};
    if (copy->state == COPY_DUE_EMPTY)
        record.content.value.size = 0;
    broker_produce(copy->copier->broker, &record, &copy->delivery);
}
