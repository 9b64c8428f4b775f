/*
 *   UNRECORDED -> RECORDING -> RECORDED -> PRODUCING -> DELIVERED -> FINISHING -> gone
 *
 * A letter rests in every other state and has a call under way in the ones between. A call that fails puts it
 * back one state. Kafka's refusal of a reply topic or of a size puts it back to the start, with new bytes.
 */
#include "common/member/outbox.h"

#include "common/alloc/alloc.h"
#include "common/log/log.h"
#include "common/member/amendment.h"

#include <sys/queue.h>

enum {
    MAX_LETTERS = 8192,
    MAX_BYTES = 64 << 20,
    RETRY_MS = 500,
    LINGER_MS = 250,      /* librdkafka sends a request for each partition, so this must gather many */
    FINISH_DELAY_MS = 10, /* nobody waits for this step, so it is done in batches, or with the next record */
    FINISH_BATCH = 256,
};

enum letter_state {
    UNRECORDED,
    RECORDING,
    RECORDED,
    PRODUCING,
    DELIVERED,
    FINISHING,
};

struct letter {
    struct delivery delivery;
    TAILQ_ENTRY(letter) link;
    struct outbox *outbox;
    enum letter_state state;
    struct posting posting;
    bool amended;
    bool forgotten; /* it only waits for librdkafka to let go of its bytes */
};

struct outbox {
    struct store *store;
    struct broker *broker;
    struct result_statistics *result_statistics;
    struct topic_names topics;

    TAILQ_HEAD(, letter) letters;
    size_t count, bytes;
    bool has_delivered, finishing, lingers;
    struct trigger *retry, *linger, *finish, *emptied, *has_room;
};

bool outbox_is_full(const struct outbox *outbox)
{
    return outbox->count >= MAX_LETTERS || outbox->bytes >= MAX_BYTES;
}

bool outbox_is_empty(const struct outbox *outbox)
{
    return outbox->count == 0;
}

static void settle(struct letter *letter, bool delivered)
{
    if (letter->posting.settled)
        TAKE_AND_LEAVE(letter->posting.settled, NULL)(letter->posting.context, delivered);
}

static void discard(struct letter *letter)
{
    settle(letter, false);
    struct outbox *outbox = letter->outbox;
    if (outbox_is_full(outbox))
        trigger_soon(outbox->has_room);
    if (outbox->count == 1)
        trigger_soon(outbox->emptied);
    TAILQ_REMOVE(&outbox->letters, letter, link);
    outbox->count--;
    outbox->bytes -= letter->posting.outcome.size;
    buffer_release(&letter->posting.outcome);
    json_decref(letter->posting.description);
    free(letter->posting.sample);
    free(letter);
}

static void retry_later(struct letter *letter, enum letter_state state)
{
    letter->state = state;
    trigger_after_at_most(letter->outbox->retry, RETRY_MS);
}

static void mark_delivered(struct letter *letter)
{
    letter->state = DELIVERED;
    letter->outbox->has_delivered = true;
    trigger_after_at_most(letter->outbox->finish, FINISH_DELAY_MS);
}

static void forget(struct letter *letter)
{
    letter->forgotten = true;
    settle(letter, false);
    if (letter->state != PRODUCING)
        discard(letter);
}

/* A dispatcher that does reach Kafka publishes it. Kept here, it would hold up its partition's window. */
static void hand_over(struct letter *letter)
{
    if (!store_is_joined(letter->outbox->store))
        return;
    store_give_back(letter->outbox->store, letter->posting.number, false);
    forget(letter);
}

static void produce(struct letter *letter)
{
    letter->state = RECORDED;
    if (broker_is_out_of_reach(letter->outbox->broker)) {
        hand_over(letter);
        return;
    }
    struct outcome outcome;
    if (!outcome_decode(buffer_slice(&letter->posting.outcome), &outcome)) {
        log_error("dropping a job whose outcome in Redis is unreadable");
        mark_delivered(letter);
        return;
    }
    struct slice name =
        outcome.reply_topic.data ? outcome.reply_topic : slice_of(letter->outbox->topics.of[TOPIC_RESULTS]);
    char topic[TOPIC_NAME_SIZE];
    snprintf(topic, sizeof topic, "%.*s", (int)name.size, name.data);
    struct outgoing record = {
        .topic = topic,
        .key = outcome.key,
        .value = outcome.value,
        .id = outcome.id,
        .batch = outcome.batch,
        .status = outcome.status,
        .traceparent = outcome.headers.traceparent,
        .correlation = outcome.headers.correlation,
    };
    letter->state = PRODUCING;
    broker_produce(letter->outbox->broker, &record, &letter->delivery);
}

static void linger(struct letter *letter)
{
    letter->state = RECORDED;
    trigger_after_at_most(letter->outbox->linger, LINGER_MS);
}

static void on_recorded(void *context, enum store_answer answer)
{
    struct letter *letter = context;
    if (answer == STORE_FAILED)
        retry_later(letter, UNRECORDED);
    else if (answer == STORE_NO)
        discard(letter);
    else if (letter->outbox->lingers && letter->posting.may_linger)
        linger(letter);
    else
        produce(letter);
}

static void record(struct letter *letter)
{
    if (!store_is_joined(letter->outbox->store))
        return;
    const struct posting *posting = &letter->posting;
    struct recording recording = {posting->number, buffer_slice(&posting->outcome), letter->amended,
                                  posting->description, posting->session_end};
    letter->state = RECORDING;
    store_record(letter->outbox->store, &recording, on_recorded, letter);
}

static void on_refusal(struct letter *letter, rd_kafka_resp_err_t failure)
{
    struct outbox *outbox = letter->outbox;
    struct buffer amended = {0};
    enum amendment amendment = outcome_amend(buffer_slice(&letter->posting.outcome), failure, &amended);
    if (amendment == AMENDMENT_DROPPED) {
        mark_delivered(letter);
    } else if (amendment == AMENDMENT_NONE) {
        if (letter == TAILQ_FIRST(&outbox->letters) && !delivery_failure_is_passing(failure))
            log_warning("cannot publish a result: %s; retrying", rd_kafka_err2str(failure));
        retry_later(letter, RECORDED);
    } else {
        if (amendment == AMENDMENT_REPLACED) {
            settle(letter, false);
            sample_mark_undeliverable(letter->posting.sample);
        }
        if (outbox_is_full(outbox)) /* this may make room, which discard() would then not tell of */
            trigger_soon(outbox->has_room);
        outbox->bytes += amended.size - letter->posting.outcome.size;
        buffer_release(&letter->posting.outcome);
        letter->posting.outcome = amended;
        letter->amended = true;
        letter->state = UNRECORDED;
        trigger_soon(outbox->retry);
    }
}

static void on_delivery(struct delivery *delivery, rd_kafka_resp_err_t failure)
{
    struct letter *letter = (struct letter *)delivery;
    if (!failure)
        settle(letter, true);
    if (letter->forgotten)
        discard(letter);
    else if (failure)
        on_refusal(letter, failure);
    else
        mark_delivered(letter);
}

static void count_and_discard(struct letter *letter)
{
    result_statistics_count(letter->outbox->result_statistics, letter->posting.sample);
    discard(letter);
}

static void on_finished(void *context, enum store_answer answer)
{
    struct outbox *outbox = context;
    outbox->finishing = false;
    for (struct letter *letter = TAILQ_FIRST(&outbox->letters), *next; letter; letter = next) {
        next = TAILQ_NEXT(letter, link);
        if (letter->state == FINISHING && answer == STORE_FAILED)
            retry_later(letter, DELIVERED);
        else if (letter->state == FINISHING)
            count_and_discard(letter);
        else if (letter->state == DELIVERED)
            trigger_after_at_most(outbox->finish, FINISH_DELAY_MS);
    }
}

static void finish_delivered(void *context)
{
    struct outbox *outbox = context;
    if (outbox->finishing || !store_is_joined(outbox->store))
        return;
    outbox->has_delivered = false;
    trigger_cancel(outbox->finish);
    int64_t numbers[FINISH_BATCH];
    size_t count = 0;
    for (struct letter *letter = TAILQ_FIRST(&outbox->letters); letter && count < FINISH_BATCH;
         letter = TAILQ_NEXT(letter, link)) {
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it loses track of TAILQ_REMOVE */
        if (letter->state == DELIVERED) {
            letter->state = FINISHING;
            numbers[count++] = letter->posting.number;
        }
    }
    outbox->finishing = count > 0;
    if (outbox->finishing)
        store_finish(outbox->store, numbers, count, on_finished, outbox);
}

void outbox_resume(struct outbox *outbox)
{
    for (struct letter *letter = TAILQ_FIRST(&outbox->letters), *next; letter; letter = next) {
        next = TAILQ_NEXT(letter, link);
        if (letter->state == UNRECORDED)
            record(letter);
        else if (letter->state == RECORDED)
            produce(letter);
        else if (letter->state == PRODUCING && !letter->forgotten && broker_is_out_of_reach(outbox->broker))
            hand_over(letter);
    }
    trigger_soon(outbox->finish);
}

void outbox_post(struct outbox *outbox, struct posting *posting)
{
    if (outbox->has_delivered)
        finish_delivered(outbox);
    struct letter *letter = NEW(struct letter);
    *letter = (struct letter){
        .delivery.report = on_delivery, .outbox = outbox, .state = UNRECORDED, .posting = *posting};
    posting->outcome = (struct buffer){0};
    json_incref(letter->posting.description);
    TAILQ_INSERT_TAIL(&outbox->letters, letter, link);
    outbox->count++;
    outbox->bytes += letter->posting.outcome.size;
    if (posting->is_recorded)
        produce(letter);
    else
        record(letter);
}

void outbox_set_lingering(struct outbox *outbox, bool lingers)
{
    if (TAKE_AND_LEAVE(outbox->lingers, lingers) && !lingers)
        trigger_soon(outbox->linger);
}

/* No call to Redis is under way: a loss is learnt only on a new connection. */
void outbox_forget(struct outbox *outbox)
{
    for (struct letter *letter = TAILQ_FIRST(&outbox->letters), *next; letter; letter = next) {
        next = TAILQ_NEXT(letter, link);
        forget(letter);
    }
}

void outbox_take_stock(const struct outbox *outbox, struct stock *stock)
{
    const struct letter *letter;
    TAILQ_FOREACH (letter, &outbox->letters, link)
        if (!letter->forgotten)
            stock_add_job(stock, letter->posting.number);
}

static void on_retry(void *context)
{
    outbox_resume(context);
}

struct outbox *outbox_new(struct event_base *base, const struct settings *settings, struct store *store,
                          struct broker *broker, struct result_statistics *result_statistics,
                          loop_fn *emptied, loop_fn *has_room, void *context)
{
    struct outbox *outbox = NEW(struct outbox);
    *outbox = (struct outbox){
        .store = store,
        .broker = broker,
        .result_statistics = result_statistics,
        .retry = trigger_new(base, on_retry, outbox),
        .linger = trigger_new(base, on_retry, outbox),
        .finish = trigger_new(base, finish_delivered, outbox),
        .emptied = trigger_new(base, emptied, context),
        .has_room = trigger_new(base, has_room, context),
    };
    topic_names_init(&outbox->topics, settings->namespace);
    TAILQ_INIT(&outbox->letters);
    return outbox;
}

void outbox_destroy(struct outbox *outbox)
{
    if (!outbox)
        return;
    for (struct letter *letter = TAILQ_FIRST(&outbox->letters), *next; letter; letter = next) {
        next = TAILQ_NEXT(letter, link);
        discard(letter);
    }
    trigger_destroy(outbox->retry);
    trigger_destroy(outbox->linger);
    trigger_destroy(outbox->finish);
    trigger_destroy(outbox->emptied);
    trigger_destroy(outbox->has_room);
    free(outbox);
}
