/*
 * The transport to a cluster.
 *
 * Each job's record has the correlation header "TOKEN.NUMBER", followed by its sender's mark if it is in a
 * batch. The cluster copies the header to the job's result and events. The token is random, so a client finds
 * its own records without parsing any. The header starts with the inbox that those records are copied to.
 */
#include "client/lib/transport/job_writer.h"
#include "client/lib/transport/loss_check.h"
#include "common/base/clock.h"
#include "common/base/digest.h"

#include <sys/param.h>

enum {
    CORRELATION_SIZE = INBOX_PREFIX_SIZE + TOKEN_TEXT_SIZE + 21 + SENDER_MARK_SIZE,
    RECORDS_PER_CALL = 1024, /* other clients' results must not hold up the caller's loop */
};

struct kafka_transport {
    struct transport transport;
    const struct settings *settings;
    const struct poll_set *poll_set;
    struct transport_listener *listener;
    char token[TOKEN_TEXT_SIZE];
    struct job_writer writer;
    struct topic_watch *watch;
    struct result_reader reader;
    struct loss_check loss_check;
    char batch_topic[TOPIC_NAME_SIZE];
    /* On the watch's clock. */
    int64_t contact_ms;  /* when Kafka last took a job, or an outage was last reported */
    int64_t progress_ms; /* likewise, or when no job was last in flight */
};

static void kafka_destroy(struct transport *transport)
{
    struct kafka_transport *kafka = (struct kafka_transport *)transport;
    consumer_close(&kafka->reader.consumer);
    topic_watch_destroy(kafka->watch);
    loss_check_release(&kafka->loss_check);
    job_writer_close(&kafka->writer);
    free(kafka);
}

static int leave_inbox(struct kafka_transport *kafka, struct error *error)
{
    int64_t since_ms = kafka->listener->oldest_sent_ms(kafka->listener) - CLOCK_SKEW_MS;
    return result_reader_leave_inbox(&kafka->reader, MAX(since_ms, 0), error);
}

static bool is_result_topic(const struct kafka_transport *kafka, const char *topic)
{
    return strcmp(topic, kafka->writer.topics.of[TOPIC_RESULTS]) == 0;
}

static int kafka_follow(struct transport *transport, const char *topic, struct error *error)
{
    struct kafka_transport *kafka = (struct kafka_transport *)transport;
    return is_result_topic(kafka, topic) && kafka->reader.inbox != NO_INBOX
               ? leave_inbox(kafka, error)
               : result_reader_follow(&kafka->reader, topic, error);
}

static int kafka_follow_inbox(struct transport *transport, int32_t partition, struct error *error)
{
    return result_reader_follow_inbox(&((struct kafka_transport *)transport)->reader, partition, error);
}

static int32_t kafka_inbox(struct transport *transport)
{
    return ((struct kafka_transport *)transport)->reader.inbox;
}

static int follow_reply_topic(struct kafka_transport *kafka, const json_t *job, struct problem *problem,
                              struct error *error)
{
    const char *topic = reply_topic_of(job);
    int status = topic ? result_reader_follow(&kafka->reader, topic, error) : 0;
    if (status != -EACCES && status != -EMFILE)
        return status;
    problem_set(problem, status == -EACCES ? PROBLEM_NOT_ALLOWED : PROBLEM_LIMIT_EXCEEDED, "reply_to", "%s",
                error->message);
    return 0;
}

/* A batch's results all go to one inbox, whoever sends its jobs, so that its readers need no other. */
static struct inbox inbox_for(const struct kafka_transport *kafka, const struct outgoing_job *job)
{
    bool is_for_batch = job->sender_mark && job->batch_inbox != NO_INBOX;
    return (struct inbox){is_for_batch ? job->batch_inbox : kafka->reader.inbox,
                          kafka->reader.inbox != NO_INBOX && kafka->reader.events == READS_OWN_EVENTS};
}

static int kafka_send(struct transport *transport, const struct outgoing_job *job, struct problem *problem,
                      struct error *error)
{
    struct kafka_transport *kafka = (struct kafka_transport *)transport;
    if (job->is_alone)
        result_reader_try_inbox(&kafka->reader);
    int status = follow_reply_topic(kafka, job->object, problem, error);
    if (status < 0 || problem->code != PROBLEM_NONE)
        return status;

    if (kafka->writer.sent == kafka->writer.reported)
        kafka->progress_ms = topic_watch_now_ms(kafka->watch);
    char prefix[INBOX_PREFIX_SIZE], correlation[CORRELATION_SIZE];
    inbox_format_prefix(inbox_for(kafka, job), prefix);
    snprintf(correlation, sizeof correlation, "%s%s.%" PRIu64 "%s", prefix, kafka->token, job->number,
             job->sender_mark ? job->sender_mark : "");
    return job_writer_send(&kafka->writer, job, correlation, problem, error);
}

static bool is_own(const struct kafka_transport *kafka, const rd_kafka_message_t *record, uint64_t *number)
{
    /* librdkafka ends a header's value with a NUL. */
    struct slice correlation = inbox_skip_prefix(header_of(record, HEADER_CORRELATION));
    if (correlation.size <= TOKEN_TEXT_SIZE ||
        memcmp(correlation.data, kafka->token, TOKEN_TEXT_SIZE - 1) != 0)
        return false;
    *number = strtoull(correlation.data + TOKEN_TEXT_SIZE, NULL, 10);
    return true;
}

static bool is_wanted_event(const struct kafka_transport *kafka, const rd_kafka_message_t *record, bool own)
{
    const char *topic = rd_kafka_topic_name(record->rkt);
    if (strcmp(topic, kafka->writer.topics.inboxes) == 0)
        return own && kafka->reader.events == READS_OWN_EVENTS;
    return kafka->listener->event && (own || kafka->listener->wants_all_events) &&
           strcmp(topic, kafka->writer.topics.of[TOPIC_EVENTS]) == 0;
}

/* True for a result that the client wants. */
static bool take_record(struct kafka_transport *kafka, const rd_kafka_message_t *record,
                        struct incoming_result *incoming)
{
    uint64_t number = 0;
    bool own = is_own(kafka, record, &number);
    /* A record without a status is an event, or a job whose reply_to is a job topic. */
    if (own ? header_of(record, HEADER_STATUS).data != NULL
            : kafka->listener->wants_labelled_results && is_labelled_result(record)) {
        if (is_empty_copy(record)) {
            result_reader_distrust_inbox(&kafka->reader);
            return false;
        }
        incoming->number = number;
        incoming->is_foreign = !own;
        buffer_append(&incoming->text, record->payload, record->len);
        return true;
    }
    if (strcmp(rd_kafka_topic_name(record->rkt), kafka->batch_topic) == 0)
        kafka->listener->batch_record(kafka->listener, (struct slice){record->key, record->key_len},
                                      value_of(record));
    if (is_wanted_event(kafka, record, own) && record->payload)
        kafka->listener->event(kafka->listener, own ? &number : NULL, value_of(record));
    return false;
}

static int read_own_result(struct kafka_transport *kafka, struct incoming_result *incoming,
                           struct error *error)
{
    for (int i = 0; i < RECORDS_PER_CALL; i++) {
        if (kafka->reader.must_leave_inbox && leave_inbox(kafka, error) < 0)
            return -error->number;
        AUTO_RECORD rd_kafka_message_t *record = NULL;
        int status = result_reader_next(&kafka->reader, &record, error);
        if (status < 0 || (status == 0 && !kafka->reader.must_leave_inbox))
            return status;
        if (record && take_record(kafka, record, incoming))
            return 1;
    }
    poll_set_wake(kafka->poll_set);
    return 0;
}

static int check_reachable(struct kafka_transport *kafka, int64_t now_ms, struct error *error)
{
    int64_t timeout_ms = kafka->settings->connect_timeout_ms;
    bool silent = now_ms - MAX(kafka->contact_ms, topic_watch_last_answer_ms(kafka->watch)) >= timeout_ms;
    bool stuck = kafka->writer.sent > kafka->writer.reported && now_ms - kafka->progress_ms >= timeout_ms;
    if (!silent && !stuck)
        return 0;
    kafka->contact_ms = kafka->progress_ms = now_ms;
    const char *cause = kafka->writer.last_error;
    return error_set(error, EHOSTUNREACH, "cannot reach Kafka at %s: it has %s for %g s%s%s",
                     kafka->settings->kafka, silent ? "not answered" : "taken no job",
                     (double)timeout_ms / 1000, *cause ? ": " : "", cause);
}

static int kafka_receive(struct transport *transport, struct incoming_result *incoming, struct error *error)
{
    struct kafka_transport *kafka = (struct kafka_transport *)transport;
    int64_t now_ms = topic_watch_now_ms(kafka->watch);
    uint64_t reported_before = kafka->writer.reported;
    bool refused = job_writer_poll(&kafka->writer, kafka->listener, incoming);
    if (kafka->writer.reported > reported_before)
        kafka->contact_ms = kafka->progress_ms = now_ms;
    if (refused)
        return 1;

    int status = loss_check_step(&kafka->loss_check, error);
    if (status == 0)
        status = read_own_result(kafka, incoming, error);
    return status != 0 ? status : check_reachable(kafka, now_ms, error);
}

static int connect_to_cluster(struct kafka_transport *kafka, struct error *error)
{
    const struct settings *settings = kafka->settings;
    struct job_writer *writer = &kafka->writer;
    double deadline = clock_monotonic_ms() + (double)settings->connect_timeout_ms;
    if (token_generate(kafka->token, error) < 0 ||
        job_writer_open(writer, settings, kafka->poll_set, error) < 0 ||
        topic_watch_new(writer->producer, kafka->poll_set, settings->connect_timeout_ms, &kafka->watch,
                        error) < 0)
        return -error->number;
    kafka->reader = (struct result_reader){.settings = settings,
                                           .producer = writer->producer,
                                           .watch = kafka->watch,
                                           .event_fd = kafka->poll_set->event_fd,
                                           .events = !kafka->listener->event             ? READS_NO_EVENTS
                                                     : kafka->listener->wants_all_events ? READS_ALL_EVENTS
                                                                                         : READS_OWN_EVENTS};
    kafka->loss_check = (struct loss_check){.settings = settings,
                                            .topics = &writer->topics,
                                            .listener = kafka->listener,
                                            .watch = kafka->watch,
                                            .reader = &kafka->reader};
    batch_topic_name(settings->namespace, kafka->batch_topic);
    return result_reader_start(&kafka->reader, &writer->topics, writer->partition_counts, deadline, error);
}

int kafka_transport_new(const struct settings *settings, const struct poll_set *poll_set,
                        struct transport_listener *listener, struct transport **transport,
                        struct error *error)
{
    struct kafka_transport *kafka = calloc(1, sizeof *kafka);
    if (!kafka)
        return error_no_memory(error);
    kafka->transport = (struct transport){kafka_send,   kafka_receive,      kafka_destroy,
                                          kafka_follow, kafka_follow_inbox, kafka_inbox};
    kafka->settings = settings;
    kafka->poll_set = poll_set;
    kafka->listener = listener;
    int status = connect_to_cluster(kafka, error);
    if (status < 0) {
        kafka_destroy(&kafka->transport);
        return status;
    }
    *transport = &kafka->transport;
    return 0;
}
