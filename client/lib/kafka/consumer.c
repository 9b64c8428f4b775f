#include "client/lib/kafka/consumer.h"

static void stop_consuming(struct consumed_topic *topic)
{
    if (!topic->handle)
        return;
    for (int32_t partition = 0; partition < topic->partition_count; partition++)
        if (consumer_reads_partition(topic, partition))
            rd_kafka_consume_stop(topic->handle, partition);
    rd_kafka_topic_destroy(TAKE_PTR(topic->handle));
}

static void disconnect(struct topic_consumer *consumer)
{
    for (size_t i = 0; i < consumer->topic_count; i++)
        stop_consuming(consumer->topics[i]);
    if (consumer->handle) {
        rd_kafka_queue_destroy(consumer->queue);
        rd_kafka_destroy(consumer->handle);
    }
}

void consumer_close(struct topic_consumer *consumer)
{
    disconnect(consumer);
    for (size_t i = 0; i < consumer->topic_count; i++) {
        free(consumer->topics[i]->partitions);
        free(consumer->topics[i]);
    }
    free((void *)consumer->topics);
    *consumer = (struct topic_consumer){0};
}

static int consume(struct topic_consumer *consumer, struct consumed_topic *topic, int32_t partition,
                   int64_t offset, struct error *error)
{
    if (!topic->handle)
        topic->handle = rd_kafka_topic_new(consumer->handle, topic->name, NULL);
    if (!topic->handle || rd_kafka_consume_start_queue(topic->handle, partition, offset, consumer->queue) < 0)
        return error_set(error, EIO, "cannot read %s: %s", topic->name,
                         rd_kafka_err2str(rd_kafka_last_error()));
    return 0;
}

int consumer_connect(struct topic_consumer *consumer, const struct settings *settings, rd_kafka_conf_t *conf,
                     int event_fd, struct error *error)
{
    rd_kafka_t *handle = NULL;
    if (kafka_open(settings, RD_KAFKA_CONSUMER, conf, &handle, error) < 0)
        return -error->number;
    disconnect(consumer);
    consumer->handle = handle;
    consumer->queue = rd_kafka_queue_get_main(handle);
    if (event_fd >= 0)
        kafka_queue_notify(consumer->queue, event_fd);

    int status = 0;
    for (size_t i = 0; i < consumer->topic_count; i++) {
        struct consumed_topic *topic = consumer->topics[i];
        for (int32_t partition = 0; status == 0 && partition < topic->partition_count; partition++)
            if (consumer_reads_partition(topic, partition))
                status = consume(consumer, topic, partition, topic->partitions[partition].next, error);
    }
    return status;
}

struct consumed_topic *consumer_find_topic(const struct topic_consumer *consumer, const char *name)
{
    for (size_t i = 0; i < consumer->topic_count; i++)
        if (strcmp(consumer->topics[i]->name, name) == 0)
            return consumer->topics[i];
    return NULL;
}

struct consumed_topic *consumer_add_topic(struct topic_consumer *consumer, const char *name)
{
    void *more = reallocarray((void *)consumer->topics, consumer->topic_count + 1, sizeof(void *));
    if (!more)
        return NULL;
    consumer->topics = (struct consumed_topic **)more;
    struct consumed_topic *topic = calloc(1, sizeof *topic);
    if (!topic)
        return NULL;
    snprintf(topic->name, sizeof topic->name, "%s", name);
    return consumer->topics[consumer->topic_count++] = topic;
}

int consumer_add_partition(struct topic_consumer *consumer, struct consumed_topic *topic, int32_t partition,
                           int64_t offset, struct error *error)
{
    if (partition >= topic->partition_count) {
        struct partition_cursor *more = reallocarray(topic->partitions, (size_t)partition + 1, sizeof *more);
        if (!more)
            return error_no_memory(error);
        topic->partitions = more;
    }
    if (consume(consumer, topic, partition, offset, error) < 0)
        return -error->number;
    while (topic->partition_count <= partition)
        topic->partitions[topic->partition_count++] = (struct partition_cursor){0};
    topic->partitions[partition] =
        (struct partition_cursor){.next = offset < 0 ? 0 : offset, .is_read = true};
    return 0;
}

void consumer_drop_partitions(struct consumed_topic *topic)
{
    stop_consuming(topic);
    topic->partition_count = 0;
}
