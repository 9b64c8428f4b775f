#include "client/lib/transport/job_writer.h"

#include "client/lib/kafka/records.h"
#include "common/kafka/admin.h"

enum {
    MIN_QUEUE_KIB = 16384,
    BATCH_BYTES = 65536, /* Kafka refuses a record batch whole, so a large job must travel alone */
};

int job_writer_open(struct job_writer *writer, const struct settings *settings,
                    const struct poll_set *poll_set, struct error *error)
{
    writer->settings = settings;
    topic_names_init(&writer->topics, settings->namespace);

    CLEANUP(rd_kafka_conf_destroy_at) rd_kafka_conf_t *conf = NULL;
    int64_t queue_kib = MIN_QUEUE_KIB + settings->max_record_bytes / 1024;
    if (kafka_conf_new(settings, RD_KAFKA_PRODUCER, &conf, error) < 0 ||
        kafka_conf_set_number(conf, "batch.size", BATCH_BYTES, error) < 0 ||
        kafka_conf_set_number(conf, "queue.buffering.max.kbytes", queue_kib, error) < 0)
        return -error->number;
    rd_kafka_conf_set_events(conf, RD_KAFKA_EVENT_DR | RD_KAFKA_EVENT_ERROR);
    if (kafka_open(settings, RD_KAFKA_PRODUCER, TAKE_PTR(conf), &writer->producer, error) < 0)
        return -error->number;
    writer->events = rd_kafka_queue_get_main(writer->producer);
    kafka_queue_notify(writer->events, poll_set->event_fd);
    return kafka_ensure_topics(writer->producer, settings, (int)settings->connect_timeout_ms,
                               writer->partition_counts, error);
}

void job_writer_close(struct job_writer *writer)
{
    if (!writer->producer)
        return;
    rd_kafka_event_destroy(writer->reports);
    rd_kafka_queue_destroy(writer->events);
    rd_kafka_destroy(writer->producer);
}

static struct slice key_of(const json_t *job)
{
    struct slice session = json_slice(json_member(job, "session"));
    return session.data ? session : json_slice(json_member(job, "reuse_key"));
}

/*
 * A key's partition comes from the partition count at the start. Otherwise a session's later jobs could
 * overtake its earlier ones when partitions are added.
 */
static int32_t partition_of(const struct job_writer *writer, enum topic topic, struct slice key)
{
    if (!key.data)
        return RD_KAFKA_PARTITION_UA;
    return rd_kafka_msg_partitioner_murmur2(NULL, key.data, key.size, writer->partition_counts[topic], NULL,
                                            NULL);
}

static int cannot_write(const struct job_writer *writer, const char *topic, rd_kafka_resp_err_t failure,
                        struct error *error)
{
    char cause[256];
    if (failure != RD_KAFKA_RESP_ERR__FATAL || !rd_kafka_fatal_error(writer->producer, cause, sizeof cause))
        snprintf(cause, sizeof cause, "%s", rd_kafka_err2str(failure));
    return error_set(error, failure == RD_KAFKA_RESP_ERR__QUEUE_FULL ? EAGAIN : EIO,
                     "cannot write to %s on Kafka at %s: %s", topic, writer->settings->kafka, cause);
}

int job_writer_send(struct job_writer *writer, const struct outgoing_job *job, const char *correlation,
                    struct problem *problem, struct error *error)
{
    enum topic topic = topic_of_queue(job->queue);
    struct slice key = key_of(job->object);
    rd_kafka_resp_err_t failure = rd_kafka_producev(
        writer->producer, RD_KAFKA_V_TOPIC(writer->topics.of[topic]),
        RD_KAFKA_V_PARTITION(partition_of(writer, topic, key)), RD_KAFKA_V_KEY(key.data, key.size),
        RD_KAFKA_V_VALUE((void *)job->text.data, job->text.size), RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY),
        RD_KAFKA_V_HEADER(HEADER_CORRELATION, correlation, -1),
        RD_KAFKA_V_OPAQUE((void *)(uintptr_t)job->number), RD_KAFKA_V_END);
    if (failure == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE)
        problem_job_too_large(problem, writer->settings->max_record_bytes);
    else if (failure)
        return cannot_write(writer, writer->topics.of[topic], failure, error);
    else
        writer->sent++;
    return 0;
}

static void note_error(struct job_writer *writer, rd_kafka_resp_err_t code, const char *text)
{
    struct error refusal;
    if (kafka_is_refusal(code, text)) {
        kafka_describe_refusal(writer->settings, code, text, &refusal);
        text = refusal.message;
    }
    if (code != RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN)
        snprintf(writer->last_error, sizeof writer->last_error, "%s", text);
}

/* The next delivery report, or NULL. */
static const rd_kafka_message_t *next_report(struct job_writer *writer)
{
    for (;;) {
        const rd_kafka_message_t *report =
            writer->reports ? rd_kafka_event_message_next(writer->reports) : NULL;
        if (report)
            return report;
        rd_kafka_event_destroy(writer->reports);
        writer->reports = rd_kafka_queue_poll(writer->events, 0);
        if (!writer->reports)
            return NULL;
        if (rd_kafka_event_type(writer->reports) == RD_KAFKA_EVENT_ERROR)
            note_error(writer, rd_kafka_event_error(writer->reports),
                       rd_kafka_event_error_string(writer->reports));
    }
}

bool job_writer_poll(struct job_writer *writer, struct transport_listener *listener,
                     struct incoming_result *incoming)
{
    for (const rd_kafka_message_t *report; (report = next_report(writer));) {
        writer->reported++;
        const char *topic = rd_kafka_topic_name(report->rkt);
        if (!report->err) {
            writer->last_error[0] = '\0';
            struct job_position position = {writer->topics.of[job_topic_named(&writer->topics, topic)],
                                            report->partition, report->offset};
            listener->taken(listener, (uintptr_t)report->_private, position);
            continue;
        }
        struct problem *problem = &incoming->refusal;
        if (report->err == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE)
            problem_set(problem, PROBLEM_TOO_LARGE, NULL,
                        "the job has %zu bytes, more than the topic %s takes", report->len, topic);
        else if (report->err == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED)
            problem_set(problem, PROBLEM_NOT_ALLOWED, NULL, "Kafka does not let this client write to %s",
                        topic);
        else
            problem_set(problem, PROBLEM_INTERNAL, NULL, "cannot write to %s on Kafka at %s: %s", topic,
                        writer->settings->kafka, rd_kafka_err2str(report->err));
        incoming->number = (uintptr_t)report->_private;
        buffer_append(&incoming->text, report->payload, report->len);
        return true;
    }
    return false;
}
