#include "client/lib/kafka/replay.h"

#include "common/base/clock.h"

enum {
    PREFETCH_KIB = 8192,
    WAIT_MS = 50,
    CHECK_MS = 1000,
    STUCK_WAITS = 100,
};

void replay_close(struct replay *replay)
{
    consumer_close(&replay->consumer);
    *replay = (struct replay){.kafka = replay->kafka};
}

static int open_consumer(struct replay *replay, struct error *error)
{
    CLEANUP(rd_kafka_conf_destroy_at) rd_kafka_conf_t *conf = NULL;
    /* Someone else's open transaction must not hide the records that follow it. */
    if (kafka_conf_new(replay->kafka->settings, RD_KAFKA_CONSUMER, &conf, error) < 0 ||
        kafka_conf_set(conf, "isolation.level", "read_uncommitted", error) < 0 ||
        kafka_conf_set(conf, "enable.partition.eof", "true", error) < 0 ||
        kafka_conf_set_number(conf, "queued.max.messages.kbytes", PREFETCH_KIB, error) < 0 ||
        kafka_conf_set_number(conf, "fetch.wait.max.ms", WAIT_MS, error) < 0)
        return -error->number;
    replay->idle_waits = 0;
    return consumer_connect(&replay->consumer, replay->kafka->settings, TAKE_PTR(conf), -1, error);
}

static void set_cursor(struct replay *replay, struct partition_cursor *cursor, int64_t next, int64_t end)
{
    replay->behind -= cursor->next < cursor->end;
    cursor->next = next;
    cursor->end = end;
    replay->behind += next < end;
}

static int start_partitions(struct replay *replay, struct consumed_topic *topic, const json_t *starts,
                            const json_t *ends, struct error *error)
{
    AUTO_JSON json_t *oldest = NULL;
    int status = sync_kafka_offsets(replay->kafka, topic->name, RD_KAFKA_OFFSET_BEGINNING, &oldest, error);
    while (status == 0 && (size_t)topic->partition_count < json_array_size(ends)) {
        int32_t partition = topic->partition_count;
        int64_t start = offset_in(starts, partition), first = offset_in(oldest, partition);
        bool is_there = start >= first && start <= offset_in(ends, partition);
        if (starts && !is_there)
            replay->trimmed = topic->name;
        status = consumer_add_partition(&replay->consumer, topic, partition, is_there ? start : first, error);
    }
    return status;
}

static int note_ends(struct replay *replay, struct consumed_topic *topic, const json_t *starts,
                     bool moves_ends, struct error *error)
{
    AUTO_JSON json_t *ends = NULL;
    int status = sync_kafka_offsets(replay->kafka, topic->name, RD_KAFKA_OFFSET_END, &ends, error);
    if (status == 0 && !topic->is_partial && json_array_size(ends) > (size_t)topic->partition_count)
        status = start_partitions(replay, topic, starts, ends, error);
    if (status == 0 && json_array_size(ends) < json_array_size(starts))
        replay->trimmed = topic->name;
    for (int32_t i = 0; status == 0 && i < topic->partition_count; i++) {
        struct partition_cursor *cursor = &topic->partitions[i];
        if (!cursor->is_read)
            continue;
        replay->is_off_end |= (size_t)i < json_array_size(ends) && offset_in(ends, i) != cursor->next;
        /* An end goes back only when its topic is re-created. */
        if (moves_ends || offset_in(ends, i) < cursor->end)
            set_cursor(replay, cursor, cursor->next, offset_in(ends, i));
    }
    replay->noted_ms = clock_monotonic_ms();
    return status;
}

/* Leaves `topic` alone if the topic is known. */
static int add_topic(struct replay *replay, const char *name, struct consumed_topic **topic,
                     struct error *error)
{
    if (consumer_find_topic(&replay->consumer, name))
        return 0;
    if (!replay->consumer.handle && open_consumer(replay, error) < 0)
        return -error->number;
    *topic = consumer_add_topic(&replay->consumer, name);
    return *topic ? 0 : error_no_memory(error);
}

int replay_add(struct replay *replay, const char *name, const json_t *starts, struct error *error)
{
    struct consumed_topic *topic = NULL;
    int status = add_topic(replay, name, &topic, error);
    return topic ? note_ends(replay, topic, starts, true, error) : status;
}

int replay_add_partition(struct replay *replay, const char *name, int32_t partition, int64_t start,
                         struct error *error)
{
    struct consumed_topic *topic = NULL;
    int status = add_topic(replay, name, &topic, error);
    if (!topic)
        return status;
    topic->is_partial = true;
    status = consumer_add_partition(&replay->consumer, topic, partition, start, error);
    return status < 0 ? status : note_ends(replay, topic, NULL, true, error);
}

int replay_add_all(struct replay *replay, json_t *starts_by_topic, struct error *error)
{
    const char *name;
    json_t *starts;
    json_object_foreach (starts_by_topic, name, starts)
        if (replay_add(replay, name, starts, error) < 0)
            return -error->number;
    return 0;
}

static int note_all_ends(struct replay *replay, bool moves_ends, struct error *error)
{
    replay->is_off_end = false;
    for (size_t i = 0; i < replay->consumer.topic_count; i++)
        if (note_ends(replay, replay->consumer.topics[i], NULL, moves_ends, error) < 0)
            return -error->number;
    return 0;
}

int replay_note_ends(struct replay *replay, struct error *error)
{
    return note_all_ends(replay, true, error);
}

json_t *replay_positions(const struct replay *replay)
{
    AUTO_JSON json_t *by_topic = json_object();
    for (size_t index = 0; index < replay->consumer.topic_count; index++) {
        const struct consumed_topic *topic = replay->consumer.topics[index];
        json_t *positions = json_array();
        if (json_object_set_new(by_topic, topic->name, positions) < 0)
            return NULL;
        for (int32_t i = 0; i < topic->partition_count; i++)
            if (json_array_append_new(positions, json_integer(topic->partitions[i].next)) < 0)
                return NULL;
    }
    return TAKE_PTR(by_topic);
}

/* A partition's last offsets may hold no record, so its end-of-partition event counts too. */
static void move_past(struct replay *replay, const rd_kafka_message_t *record)
{
    struct consumed_topic *topic = consumer_find_topic(&replay->consumer, rd_kafka_topic_name(record->rkt));
    struct partition_cursor *cursor = &topic->partitions[record->partition];
    replay->has_gap |= topic->is_partial && record->offset != cursor->next;
    set_cursor(replay, cursor, record->offset + !record->err, cursor->end);
}

int replay_next(struct replay *replay, rd_kafka_message_t **record, struct error *error)
{
    if (clock_monotonic_ms() - replay->noted_ms >= CHECK_MS && note_all_ends(replay, false, error) < 0)
        return -error->number;
    if ((!replay->consumer.handle || replay->idle_waits >= STUCK_WAITS) && open_consumer(replay, error) < 0)
        return -error->number;
    AUTO_RECORD rd_kafka_message_t *next = rd_kafka_consume_queue(replay->consumer.queue, WAIT_MS);
    replay->idle_waits = replay->is_off_end && (!next || next->err) ? replay->idle_waits + 1 : 0;
    if (!next || !next->rkt)
        return 0;
    if (next->err == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED)
        return error_set(error, EACCES, "Kafka at %s does not let this client read %s",
                         replay->kafka->settings->kafka, rd_kafka_topic_name(next->rkt));
    if (!next->err || next->err == RD_KAFKA_RESP_ERR__PARTITION_EOF)
        move_past(replay, next);
    if (next->err)
        return 0;
    *record = TAKE_PTR(next);
    return 1;
}

int replay_catch_up(struct replay *replay, replay_function *visit, void *context, struct error *error)
{
    while (replay->behind > 0) {
        AUTO_RECORD rd_kafka_message_t *record = NULL;
        int status = replay_next(replay, &record, error);
        if (status > 0)
            status = visit(context, record, error);
        if (status < 0)
            return status;
    }
    return 0;
}
