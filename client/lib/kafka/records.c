#include "client/lib/kafka/records.h"

enum topic topic_of_queue(enum sandq_queue queue)
{
    static const enum topic topics[] = {
        [SANDQ_QUEUE_INTERACTIVE] = TOPIC_JOBS,
        [SANDQ_QUEUE_BULK] = TOPIC_BULK,
        [SANDQ_QUEUE_CONTROL] = TOPIC_CONTROL,
    };
    return topics[queue];
}

enum topic job_topic_named(const struct topic_names *topics, const char *name)
{
    enum topic topic = TOPIC_JOBS;
    while (topic < JOB_TOPIC_COUNT && strcmp(topics->of[topic], name) != 0)
        topic++;
    return topic;
}

void batch_topic_name(const char *namespace, char name[TOPIC_NAME_SIZE])
{
    snprintf(name, TOPIC_NAME_SIZE, "%s.batches", namespace);
}

const char *reply_topic_of(const json_t *job)
{
    static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-";
    struct slice name = json_slice(json_member(job, "reply_to"));
    bool is_name = name.size > 0 && name.size < TOPIC_NAME_SIZE && strspn(name.data, allowed) == name.size;
    return is_name ? name.data : NULL;
}

struct slice value_of(const rd_kafka_message_t *record)
{
    return (struct slice){record->payload, record->len};
}

struct slice header_of(const rd_kafka_message_t *record, const char *name)
{
    rd_kafka_headers_t *headers;
    const void *value;
    size_t size;
    if (rd_kafka_message_headers(record, &headers) || rd_kafka_header_get_last(headers, name, &value, &size))
        return (struct slice){0};
    return (struct slice){value, size};
}

bool is_labelled_result(const rd_kafka_message_t *record)
{
    return header_of(record, HEADER_BATCH).data && header_of(record, HEADER_STATUS).data;
}

bool is_empty_copy(const rd_kafka_message_t *record)
{
    return record->len == 0 && header_of(record, HEADER_STATUS).data;
}

struct sender sender_of(const rd_kafka_message_t *record)
{
    struct sender sender;
    sender_parse(header_of(record, HEADER_CORRELATION), &sender);
    return sender;
}
