/*
 *   UNRECORDED -> RECORDING -> RECORDED -> PRODUCING -> DELIVERED -> FINISHING -> gone
 *
 * An entry has a call under way in each state that ends in -ING, and goes back one state if the call fails.
 * If Kafka refuses a result's reply topic or its size, the entry starts again with a fallback outcome.
 * An entry stays between RECORDED and PRODUCING until both its outcome and its inbox's copy are delivered.
 */
#include "common/member/outbox.h"

#include "common/alloc/alloc.h"
#include "common/base/clock.h"
#include "common/base/list.h"
#include "common/log/log.h"
#include "common/member/inbox_copy.h"

#include <sys/param.h>

enum {
    MAX_ENTRIES = 8192,
    MAX_BYTES = 64 << 20,
    RETRY_MS = 500,
    LINGER_MS = 250,      /* librdkafka sends a request for each partition, so many must gather */
    FINISH_DELAY_MS = 10, /* nobody waits for a finish, so it is batched, or goes with the next record */
    FINISH_BATCH = 256,
    /* Without a lead, librdkafka may send the original first, and the copy then waits for its answer. */
    COPY_LEAD_MS = 1,
    BUSY_COPY_LEAD_MS = 10, /* while results come this often, their originals share a request */
};

enum entry_state {
    UNRECORDED,
    RECORDING,
    RECORDED,
    PRODUCING,
    DELIVERED,
    FINISHING,
};

struct outbox_entry {
    struct delivery delivery;
    TAILQ_ENTRY(outbox_entry) link, in_trailing;
    struct outbox *outbox;
    enum entry_state state;
    struct outbox_item item;
    struct inbox_copy copy;
    int reports_due;             /* while PRODUCING */
    rd_kafka_resp_err_t failure; /* of the outcome's last delivery */
    bool is_published;           /* Kafka has the outcome itself */
    bool is_fallback;
    bool forgotten; /* the entry only waits for librdkafka to release its bytes */
};

struct outbox {
    struct redis_client *redis;
    struct broker *broker;
    struct result_statistics *statistics;
    const char *result_topic;
    struct inbox_copier copier;
    size_t largest_published; /* an outcome of this size is known to fit the result topic */

    TAILQ_HEAD(, outbox_entry) entries;
    TAILQ_HEAD(, outbox_entry) trailing; /* those whose copies are under way, and whose originals follow */
    double trailed_at_ms;
    size_t count, bytes;
    bool has_delivered, finishing, lingers;
    struct trigger *retry, *linger, *copy, *trail, *finish, *emptied, *has_room;
};

bool outbox_is_full(const struct outbox *outbox)
{
    return outbox->count >= MAX_ENTRIES || outbox->bytes >= MAX_BYTES;
}

bool outbox_is_empty(const struct outbox *outbox)
{
    return outbox->count == 0;
}

static void settle(struct outbox_entry *entry, bool delivered)
{
    if (entry->item.settled)
        TAKE_AND_LEAVE(entry->item.settled, NULL)(entry->item.context, delivered);
}

static void discard(struct outbox_entry *entry)
{
    settle(entry, false);
    inbox_copy_set_held(&entry->copy, false);
    struct outbox *outbox = entry->outbox;
    if (outbox_is_full(outbox))
        trigger_soon(outbox->has_room);
    if (outbox->count == 1)
        trigger_soon(outbox->emptied);
    TAILQ_REMOVE(&outbox->entries, entry, link);
    outbox->count--;
    outbox->bytes -= entry->item.outcome.size;
    buffer_release(&entry->item.outcome);
    json_decref(entry->item.description);
    free(entry->item.sample);
    free(entry);
}

static void retry_later(struct outbox_entry *entry, enum entry_state state)
{
    entry->state = state;
    trigger_after_at_most(entry->outbox->retry, RETRY_MS);
}

static void mark_delivered(struct outbox_entry *entry)
{
    entry->state = DELIVERED;
    entry->outbox->has_delivered = true;
    trigger_after_at_most(entry->outbox->finish, FINISH_DELAY_MS);
}

static void forget(struct outbox_entry *entry)
{
    entry->forgotten = true;
    settle(entry, false);
    if (entry->state != PRODUCING)
        discard(entry);
}

/* Leaves the outcome to a dispatcher that reaches Kafka. Kept here, it would hold up a window. */
static void hand_over(struct outbox_entry *entry)
{
    if (!redis_is_joined(entry->outbox->redis))
        return;
    redis_give_back(entry->outbox->redis, entry->item.number, false);
    forget(entry);
}

static void on_report(void *context);

/*
 * The copy goes first, because a client waits for it. But an outcome that may yet be replaced by a fallback
 * must not reach that client, and neither may one whose session has to hear of the delivery first. The later
 * copies for that inbox then wait for their originals too, which keeps a session's results in order.
 */
static bool may_copy_now(const struct outbox_entry *entry)
{
    return entry->is_published || (entry->item.outcome.size <= entry->outbox->largest_published &&
                                   !entry->item.settled && !inbox_copy_is_behind_held(&entry->copy));
}

/* Also runs before any other outcome is produced, so that the result topic keeps its order. */
static void produce_trailing(void *context)
{
    struct outbox *outbox = context;
    for (struct outbox_entry *entry; (entry = TAILQ_FIRST(&outbox->trailing));) {
        TAILQ_REMOVE(&outbox->trailing, entry, in_trailing);
        struct outgoing_record record = {.topic = outbox->result_topic};
        outcome_decode(buffer_slice(&entry->item.outcome), &record.content);
        broker_produce(outbox->broker, &record, &entry->delivery);
    }
}

static void produce(struct outbox_entry *entry)
{
    entry->state = RECORDED;
    if (broker_is_out_of_reach(entry->outbox->broker)) {
        hand_over(entry);
        return;
    }
    struct outcome outcome;
    if (!outcome_decode(buffer_slice(&entry->item.outcome), &outcome)) {
        log_error("dropping a job whose outcome in Redis is unreadable");
        mark_delivered(entry);
        return;
    }
    struct slice name =
        outcome.reply_topic.data ? outcome.reply_topic : slice_of(entry->outbox->result_topic);
    char topic[TOPIC_NAME_SIZE];
    snprintf(topic, sizeof topic, "%.*s", (int)name.size, name.data);
    struct outgoing_record record = {.topic = topic, .content = outcome};
    if (outcome.status.data && strcmp(topic, entry->outbox->result_topic) == 0)
        inbox_copy_prepare(&entry->copy, &entry->outbox->copier, &outcome, on_report, entry);

    bool copies = inbox_copy_is_due(&entry->copy) && may_copy_now(entry);
    inbox_copy_set_held(&entry->copy, inbox_copy_is_due(&entry->copy) && !copies);

    /* A report may come at once, so this function counts as one more. */
    entry->state = PRODUCING;
    entry->reports_due = 1 + copies + !entry->is_published;
    if (copies)
        inbox_copy_produce(&entry->copy, &outcome);
    if (!entry->is_published && copies) {
        TAILQ_INSERT_TAIL(&entry->outbox->trailing, entry, in_trailing);
        double now_ms = clock_monotonic_ms();
        bool is_busy = now_ms - TAKE_AND_LEAVE(entry->outbox->trailed_at_ms, now_ms) < BUSY_COPY_LEAD_MS;
        trigger_after_at_most(entry->outbox->trail, is_busy ? BUSY_COPY_LEAD_MS : COPY_LEAD_MS);
    } else if (!entry->is_published) {
        produce_trailing(entry->outbox);
        broker_produce(entry->outbox->broker, &record, &entry->delivery);
    }
    on_report(entry);
}

static void on_recorded(void *context, enum redis_answer answer)
{
    struct outbox_entry *entry = context;
    if (answer == REDIS_FAILED) {
        retry_later(entry, UNRECORDED);
    } else if (answer == REDIS_NO) {
        discard(entry);
    } else if (entry->outbox->lingers && entry->item.may_linger) {
        entry->state = RECORDED;
        trigger_after_at_most(entry->outbox->linger, LINGER_MS);
    } else {
        produce(entry);
    }
}

static void record(struct outbox_entry *entry)
{
    if (!redis_is_joined(entry->outbox->redis))
        return;
    const struct outbox_item *item = &entry->item;
    struct outcome_record args = {item->number, buffer_slice(&item->outcome), entry->is_fallback,
                                  item->description, item->session_end};
    entry->state = RECORDING;
    redis_record(entry->outbox->redis, &args, on_recorded, entry);
}

/*
 * A result that its reply topic refused goes to the usual topic, with `reply_error`. A result that is too
 * large for that topic becomes an error. Returns false if other bytes would fare no better.
 */
static bool encode_fallback(struct outcome outcome, rd_kafka_resp_err_t failure, struct buffer *fallback)
{
    AUTO_BUFFER struct buffer value = {0};
    if (outcome.reply_topic.data) {
        AUTO_FREE char *topic = alloc_copy(outcome.reply_topic.data, outcome.reply_topic.size);
        result_append_with_reply_error(&value, outcome.value, topic, rd_kafka_err2str(failure));
        outcome.reply_topic = (struct slice){0};
    } else {
        if (failure != RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE)
            return false;
        result_append_undeliverable(&value, outcome.value, rd_kafka_err2str(failure));
        outcome.status = slice_of("error");
        if (value.size >= outcome.value.size)
            return false;
    }
    alloc_require(!value.failed);
    outcome.value = buffer_slice(&value);
    outcome_encode(&outcome, fallback);
    return true;
}

static void on_refusal(struct outbox_entry *entry, rd_kafka_resp_err_t failure)
{
    struct outbox *outbox = entry->outbox;
    struct outcome outcome;
    struct buffer fallback = {0};
    if (delivery_failure_is_transient(failure) ||
        !outcome_decode(buffer_slice(&entry->item.outcome), &outcome)) {
        retry_later(entry, RECORDED);
    } else if (!outcome.status.data) {
        mark_delivered(entry); /* an event has no other topic to go to, and is not worth waiting for */
    } else if (!encode_fallback(outcome, failure, &fallback)) {
        if (entry == TAILQ_FIRST(&outbox->entries))
            log_warning("cannot publish a result: %s; retrying", rd_kafka_err2str(failure));
        retry_later(entry, RECORDED);
    } else {
        if (!outcome.reply_topic.data) {
            settle(entry, false);
            sample_mark_undeliverable(entry->item.sample);
            outbox->largest_published = 0;
        }
        if (outbox_is_full(outbox)) /* a smaller outcome may make room, which discard() would not report */
            trigger_soon(outbox->has_room);
        outbox->bytes += fallback.size - entry->item.outcome.size;
        buffer_release(&entry->item.outcome);
        entry->item.outcome = fallback;
        entry->is_fallback = true;
        entry->state = UNRECORDED;
        trigger_soon(outbox->retry);
    }
}

static void on_report(void *context)
{
    struct outbox_entry *entry = context;
    if (--entry->reports_due > 0)
        return;
    if (entry->forgotten) {
        discard(entry);
    } else if (entry->failure) {
        on_refusal(entry, entry->failure);
    } else if (inbox_copy_is_due(&entry->copy)) {
        /* The copy is not produced here, because a producer also reports while it closes. */
        retry_later(entry, RECORDED);
        if (!entry->copy.must_pause)
            trigger_soon(entry->outbox->copy);
    } else {
        mark_delivered(entry);
    }
}

static void on_delivery(struct delivery *delivery, rd_kafka_resp_err_t failure)
{
    struct outbox_entry *entry = (struct outbox_entry *)delivery;
    struct outbox *outbox = entry->outbox;
    entry->failure = failure;
    entry->is_published = !failure;
    if (!failure)
        settle(entry, true);
    if (!failure && entry->copy.copier)
        outbox->largest_published = MAX(outbox->largest_published, entry->item.outcome.size);
    on_report(entry);
}

static void produce_copies(void *context)
{
    struct outbox *outbox = context;
    TAILQ_FOREACH_SAFE (entry, &outbox->entries, link)
        if (entry->state == RECORDED && entry->is_published && !entry->copy.must_pause)
            produce(entry);
}

static void on_finished(void *context, enum redis_answer answer)
{
    struct outbox *outbox = context;
    outbox->finishing = false;
    TAILQ_FOREACH_SAFE (entry, &outbox->entries, link) {
        if (entry->state == FINISHING && answer == REDIS_FAILED) {
            retry_later(entry, DELIVERED);
        } else if (entry->state == FINISHING) {
            result_statistics_count(outbox->statistics, entry->item.sample);
            discard(entry);
        } else if (entry->state == DELIVERED) {
            trigger_after_at_most(outbox->finish, FINISH_DELAY_MS);
        }
    }
}

static void finish_delivered(void *context)
{
    struct outbox *outbox = context;
    if (outbox->finishing || !redis_is_joined(outbox->redis))
        return;
    outbox->has_delivered = false;
    trigger_cancel(outbox->finish);
    AUTO_RESP struct resp_array numbers = {0};
    for (struct outbox_entry *entry = TAILQ_FIRST(&outbox->entries); entry && numbers.count < FINISH_BATCH;
         entry = TAILQ_NEXT(entry, link)) {
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it loses track of TAILQ_REMOVE */
        if (entry->state == DELIVERED) {
            entry->state = FINISHING;
            resp_add(&numbers, ARGS(ARG_NUMBER(entry->item.number)));
        }
    }
    outbox->finishing = numbers.count > 0;
    if (outbox->finishing)
        redis_finish(outbox->redis, &numbers, on_finished, outbox);
}

void outbox_resume(struct outbox *outbox)
{
    TAILQ_FOREACH_SAFE (entry, &outbox->entries, link) {
        if (entry->state == UNRECORDED)
            record(entry);
        else if (entry->state == RECORDED)
            produce(entry);
        else if (entry->state == PRODUCING && !entry->forgotten && broker_is_out_of_reach(outbox->broker))
            hand_over(entry);
    }
    trigger_soon(outbox->finish);
}

void outbox_add(struct outbox *outbox, struct outbox_item *item)
{
    if (outbox->has_delivered)
        finish_delivered(outbox);
    struct outbox_entry *entry = NEW(struct outbox_entry);
    *entry = (struct outbox_entry){
        .delivery.report = on_delivery, .outbox = outbox, .state = UNRECORDED, .item = *item};
    item->outcome = (struct buffer){0};
    json_incref(entry->item.description);
    TAILQ_INSERT_TAIL(&outbox->entries, entry, link);
    outbox->count++;
    outbox->bytes += entry->item.outcome.size;
    if (item->is_recorded)
        produce(entry);
    else
        record(entry);
}

void outbox_set_lingering(struct outbox *outbox, bool lingers)
{
    if (TAKE_AND_LEAVE(outbox->lingers, lingers) && !lingers)
        trigger_soon(outbox->linger);
}

/* No call to Redis is under way here, because a loss is learnt only on a new connection. */
void outbox_forget(struct outbox *outbox)
{
    TAILQ_FOREACH_SAFE (entry, &outbox->entries, link)
        forget(entry);
}

void outbox_list_held_work(const struct outbox *outbox, struct held_work *work)
{
    const struct outbox_entry *entry;
    TAILQ_FOREACH (entry, &outbox->entries, link)
        if (!entry->forgotten)
            held_work_add_job(work, entry->item.number);
}

static void on_retry(void *context)
{
    outbox_resume(context);
}

struct outbox *outbox_new(struct event_base *base, const struct topic_names *topics,
                          struct redis_client *redis, struct broker *broker,
                          struct result_statistics *statistics, loop_fn *emptied, loop_fn *has_room,
                          void *context)
{
    struct outbox *outbox = NEW(struct outbox);
    *outbox = (struct outbox){
        .redis = redis,
        .broker = broker,
        .statistics = statistics,
        .result_topic = topics->of[TOPIC_RESULTS],
        .copier = {.broker = broker, .topic = topics->inboxes},
        .retry = trigger_new(base, on_retry, outbox),
        .linger = trigger_new(base, on_retry, outbox),
        .copy = trigger_new(base, produce_copies, outbox),
        .trail = trigger_new(base, produce_trailing, outbox),
        .finish = trigger_new(base, finish_delivered, outbox),
        .emptied = trigger_new(base, emptied, context),
        .has_room = trigger_new(base, has_room, context),
    };
    TAILQ_INIT(&outbox->entries);
    TAILQ_INIT(&outbox->trailing);
    return outbox;
}

void outbox_destroy(struct outbox *outbox)
{
    if (!outbox)
        return;
    TAILQ_FOREACH_SAFE (entry, &outbox->entries, link)
        discard(entry);
    trigger_destroy(outbox->retry);
    trigger_destroy(outbox->linger);
    trigger_destroy(outbox->copy);
    trigger_destroy(outbox->trail);
    trigger_destroy(outbox->finish);
    trigger_destroy(outbox->emptied);
    trigger_destroy(outbox->has_room);
    free(outbox);
}
