/*
 * Jobs through Kafka.
 *
 * Each job's record has the header "TOKEN.NUMBER", which the cluster copies to its result's and its events'.
 * A batch's job has its sender's mark after that. The token is random, so this client knows its own among
 * everyone's without parsing any.
 */
#include "client/lib/batch_record.h"
#include "client/lib/job_writer.h"
#include "client/lib/loss_check.h"
#include "client/lib/records.h"
#include "client/lib/result_reader.h"
#include "common/base/clock.h"
#include "common/base/digest.h"
#include "common/json/text.h"

#include <inttypes.h>
#include <sys/param.h>

enum {
    CORRELATION_SIZE = TOKEN_TEXT_SIZE + 21 + SENDER_MARK_SIZE,
    RECORDS_IN_A_TURN = 1024, /* other clients' results must not hold up the caller's loop */
};

struct kafka_transport {
    struct transport transport;
    const struct settings *settings;
    const struct doorbell *doorbell;
    struct listener *listener;
    char token[TOKEN_TEXT_SIZE];
    struct job_writer writer;
    struct monitor *monitor;
    struct result_reader *reader;
    struct loss_check loss_check;
    char batch_topic[TOPIC_NAME_SIZE];
    /* On the monitor's clock. */
    int64_t heard_ms;    /* a record was taken, or Kafka's absence was last reported */
    int64_t progress_ms; /* the same, or no record was waiting to be taken */
};

static void kafka_destroy(struct transport *transport)
{
    struct kafka_transport *kafka = (struct kafka_transport *)transport;
    result_reader_destroy(kafka->reader);
    monitor_destroy(kafka->monitor);
    loss_check_release(&kafka->loss_check);
    job_writer_close(&kafka->writer);
    free(kafka);
}

static int kafka_follow(struct transport *transport, const char *topic, struct error *error)
{
    struct kafka_transport *kafka = (struct kafka_transport *)transport;
    return result_reader_follow(kafka->reader, topic, (int)kafka->settings->connect_timeout_ms, error);
}

static int follow_reply_topic(struct kafka_transport *kafka, const json_t *job, struct problem *problem,
                              struct error *error)
{
    const char *topic = reply_topic_of(job);
    int status = topic ? kafka_follow(&kafka->transport, topic, error) : 0;
    if (status != -EACCES && status != -EMFILE)
        return status;
    problem_set(problem, status == -EACCES ? PROBLEM_NOT_ALLOWED : PROBLEM_LIMIT_EXCEEDED, "reply_to", "%s",
                error->message);
    return 0;
}

static int kafka_send(struct transport *transport, const struct outgoing *job, struct problem *problem,
                      struct error *error)
{
    struct kafka_transport *kafka = (struct kafka_transport *)transport;
    int status = follow_reply_topic(kafka, job->object, problem, error);
    if (status < 0 || problem->code != PROBLEM_NONE)
        return status;

    if (kafka->writer.sent == kafka->writer.settled)
        kafka->progress_ms = monitor_now_ms(kafka->monitor);
    char correlation[CORRELATION_SIZE];
    snprintf(correlation, sizeof correlation, "%s.%" PRIu64 "%s", kafka->token, job->number,
             job->sender_mark ? job->sender_mark : "");
    return job_writer_send(&kafka->writer, job, correlation, problem, error);
}

static bool is_own(const struct kafka_transport *kafka, const rd_kafka_message_t *record, uint64_t *number)
{
    /* librdkafka ends a header's value with a NUL. */
    struct slice correlation = header_of(record, HEADER_CORRELATION);
    if (correlation.size <= TOKEN_TEXT_SIZE ||
        memcmp(correlation.data, kafka->token, TOKEN_TEXT_SIZE - 1) != 0)
        return false;
    *number = strtoull(correlation.data + TOKEN_TEXT_SIZE, NULL, 10);
    return true;
}

static bool is_wanted_event(const struct kafka_transport *kafka, const rd_kafka_message_t *record, bool own)
{
    return kafka->listener->event && (own || kafka->listener->wants_all_events) &&
           strcmp(rd_kafka_topic_name(record->rkt), kafka->writer.topics.of[TOPIC_EVENTS]) == 0;
}

/* True for a result that the client wants. */
static bool take_record(const struct kafka_transport *kafka, const rd_kafka_message_t *record,
                        struct arrival *arrival)
{
    uint64_t number;
    bool own = is_own(kafka, record, &number);
    /* Without a status, it is an event, or a job whose reply_to is a job topic. */
    if (own && header_of(record, HEADER_STATUS).data) {
        arrival->number = number;
        buffer_append(&arrival->text, record->payload, record->len);
        return true;
    }
    if (kafka->listener->wants_labelled_results && is_labelled_result(record)) {
        arrival->is_foreign = true;
        buffer_append(&arrival->text, record->payload, record->len);
        return true;
    }
    if (strcmp(rd_kafka_topic_name(record->rkt), kafka->batch_topic) == 0)
        kafka->listener->batch_record(kafka->listener, (struct slice){record->key, record->key_len},
                                      (struct slice){record->payload, record->len});
    if (is_wanted_event(kafka, record, own) && record->payload)
        kafka->listener->event(kafka->listener, own ? &number : NULL,
                               (struct slice){record->payload, record->len});
    return false;
}

static int read_own_result(struct kafka_transport *kafka, struct arrival *arrival, struct error *error)
{
    for (int i = 0; i < RECORDS_IN_A_TURN; i++) {
        rd_kafka_message_t *record;
        int status = result_reader_next(kafka->reader, &record, error);
        if (status <= 0)
            return status;
        bool own = take_record(kafka, record, arrival);
        rd_kafka_message_destroy(record);
        if (own)
            return 1;
    }
    doorbell_ring(kafka->doorbell);
    return 0;
}

static int check_patience(struct kafka_transport *kafka, int64_t now_ms, struct error *error)
{
    int64_t patience_ms = kafka->settings->connect_timeout_ms;
    bool silent = now_ms - MAX(kafka->heard_ms, monitor_last_answer_ms(kafka->monitor)) >= patience_ms;
    bool stuck = kafka->writer.sent > kafka->writer.settled && now_ms - kafka->progress_ms >= patience_ms;
    if (!silent && !stuck)
        return 0;
    kafka->heard_ms = kafka->progress_ms = now_ms;
    const char *trouble = kafka->writer.last_trouble;
    return error_set(error, EHOSTUNREACH, "cannot reach Kafka at %s: it has %s for %g s%s%s",
                     kafka->settings->kafka, silent ? "not answered" : "taken no job",
                     (double)patience_ms / 1000, *trouble ? ": " : "", trouble);
}

static int kafka_receive(struct transport *transport, struct arrival *arrival, struct error *error)
{
    struct kafka_transport *kafka = (struct kafka_transport *)transport;
    int64_t now_ms = monitor_now_ms(kafka->monitor);
    uint64_t settled_before = kafka->writer.settled;
    bool refused = job_writer_settle(&kafka->writer, kafka->listener, arrival);
    if (kafka->writer.settled > settled_before)
        kafka->heard_ms = kafka->progress_ms = now_ms;
    if (refused)
        return 1;

    int status = loss_check_step(&kafka->loss_check, error);
    if (status == 0)
        status = read_own_result(kafka, arrival, error);
    return status != 0 ? status : check_patience(kafka, now_ms, error);
}

static int connect_to_cluster(struct kafka_transport *kafka, struct error *error)
{
    const struct settings *settings = kafka->settings;
    struct job_writer *writer = &kafka->writer;
    double deadline = clock_monotonic_ms() + (double)settings->connect_timeout_ms;
    if (token_generate(kafka->token, error) < 0 ||
        job_writer_open(writer, settings, kafka->doorbell, error) < 0 ||
        monitor_new(writer->producer, kafka->doorbell, settings->connect_timeout_ms, &kafka->monitor, error) <
            0 ||
        result_reader_new(settings, writer->producer, kafka->monitor, kafka->doorbell, &kafka->reader,
                          error) < 0)
        return -error->number;
    kafka->loss_check = (struct loss_check){.settings = settings,
                                            .topics = &writer->topics,
                                            .listener = kafka->listener,
                                            .monitor = kafka->monitor,
                                            .reader = kafka->reader};
    batch_topic_name(settings->namespace, kafka->batch_topic);
    int left_ms = MAX(1, (int)(deadline - clock_monotonic_ms()));
    const struct known_topic topics[] = {
        {writer->topics.of[TOPIC_RESULTS], writer->partition_counts[TOPIC_RESULTS]},
        {writer->topics.of[TOPIC_EVENTS], writer->partition_counts[TOPIC_EVENTS]},
    };
    return result_reader_start(kafka->reader, topics, kafka->listener->event ? 2 : 1, left_ms, error);
}

int kafka_transport_new(const struct settings *settings, const struct doorbell *doorbell,
                        struct listener *listener, struct transport **transport, struct error *error)
{
    struct kafka_transport *kafka = calloc(1, sizeof *kafka);
    if (!kafka)
        return error_no_memory(error);
    kafka->transport = (struct transport){kafka_send, kafka_receive, kafka_destroy, kafka_follow};
    kafka->settings = settings;
    kafka->doorbell = doorbell;
    kafka->listener = listener;
    int status = connect_to_cluster(kafka, error);
    if (status < 0) {
        kafka_destroy(&kafka->transport);
        return status;
    }
    *transport = &kafka->transport;
    return 0;
}
