#include "common/member/inbox_notices.h"

#include "common/base/clock.h"

enum {
    PAUSE_MS = 10000, /* well within the minute that clients look back */
};

/* A lost notice costs only bytes: two clients may share an inbox, or one may leave its inbox needlessly. */
static void on_delivery(struct delivery *delivery, UNUSED rd_kafka_resp_err_t failure)
{
    ((struct inbox_notice *)delivery)->is_under_way = false;
}

void inbox_notices_note_job(struct inbox_notices *notices, struct slice correlation)
{
    struct inbox inbox = inbox_in(correlation);
    if (inbox.partition == NO_INBOX)
        return;
    struct inbox_notice *notice = &notices->of[inbox.partition];
    double now_ms = clock_monotonic_ms();
    if (notice->is_under_way || now_ms < notice->next_ms)
        return;
    *notice = (struct inbox_notice){{.report = on_delivery}, true, now_ms + PAUSE_MS};
    struct outgoing_record record = {
        .topic = notices->topic, .partition = &inbox.partition, .content.value = slice_of("")};
    broker_produce(notices->broker, &record, &notice->delivery);
}
