#include "client/lib/replay.h"

#include "common/base/clock.h"
#include "common/protocol/topics.h"

enum {
    PREFETCH_KIB = 8192,
    WAIT_MS = 50,
    CHECK_MS = 1000,
    STUCK_WAITS = 100,
};

struct progress {
    int64_t next, end;
};

struct replayed_topic {
    SLIST_ENTRY(replayed_topic) link;
    char name[TOPIC_NAME_SIZE];
    rd_kafka_topic_t *handle;
    struct progress *partitions;
    int32_t partition_count;
};

static void close_consumer(struct replay *replay)
{
    struct replayed_topic *topic;
    SLIST_FOREACH(topic, &replay->topics, link)
    {
        for (int32_t partition = 0; topic->handle && partition < topic->partition_count; partition++)
            rd_kafka_consume_stop(topic->handle, partition);
        if (topic->handle)
            rd_kafka_topic_destroy(TAKE_PTR(topic->handle));
    }
    if (replay->queue)
        rd_kafka_queue_destroy(TAKE_PTR(replay->queue));
    if (replay->consumer)
        rd_kafka_destroy(TAKE_PTR(replay->consumer));
}

void replay_close(struct replay *replay)
{
    close_consumer(replay);
    for (struct replayed_topic *topic; (topic = SLIST_FIRST(&replay->topics)); free(topic)) {
        SLIST_REMOVE_HEAD(&replay->topics, link);
        free(topic->partitions);
    }
    *replay = (struct replay){.survey = replay->survey};
}

static int open_consumer(struct replay *replay, struct error *error)
{
    CLEANUP(rd_kafka_conf_destroy_at) rd_kafka_conf_t *conf = NULL;
    /* Someone else's open transaction must not hide the records that follow it. */
    if (kafka_conf_new(replay->survey->settings, RD_KAFKA_CONSUMER, &conf, error) < 0 ||
        kafka_conf_set(conf, "isolation.level", "read_uncommitted", error) < 0 ||
        kafka_conf_set(conf, "enable.partition.eof", "true", error) < 0 ||
        kafka_conf_set_number(conf, "queued.max.messages.kbytes", PREFETCH_KIB, error) < 0 ||
        kafka_conf_set_number(conf, "fetch.wait.max.ms", WAIT_MS, error) < 0 ||
        kafka_open(replay->survey->settings, RD_KAFKA_CONSUMER, TAKE_PTR(conf), &replay->consumer, error) < 0)
        return -error->number;
    replay->queue = rd_kafka_queue_get_main(replay->consumer);
    return 0;
}

static struct replayed_topic *find_topic(const struct replay *replay, const char *name)
{
    struct replayed_topic *topic;
    SLIST_FOREACH(topic, &replay->topics, link)
    if (strcmp(topic->name, name) == 0)
        break;
    return topic;
}

static void set_progress(struct replay *replay, struct progress *progress, int64_t next, int64_t end)
{
    replay->behind -= progress->next < progress->end;
    *progress = (struct progress){next, end};
    replay->behind += next < end;
}

static int consume(struct replay *replay, struct replayed_topic *topic, int32_t partition, int64_t offset,
                   struct error *error)
{
    if (!topic->handle)
        topic->handle = rd_kafka_topic_new(replay->consumer, topic->name, NULL);
    if (!topic->handle || rd_kafka_consume_start_queue(topic->handle, partition, offset, replay->queue) < 0)
        return error_set(error, EIO, "cannot read %s: %s", topic->name,
                         rd_kafka_err2str(rd_kafka_last_error()));
    return 0;
}

static int start_next_partition(struct replay *replay, struct replayed_topic *topic, int64_t offset,
                                struct error *error)
{
    struct progress *more = reallocarray(topic->partitions, (size_t)topic->partition_count + 1, sizeof *more);
    if (!more)
        return error_no_memory(error);
    topic->partitions = more;
    if (consume(replay, topic, topic->partition_count, offset, error) < 0)
        return -error->number;
    more[topic->partition_count++] = (struct progress){offset, offset};
    return 0;
}

/* librdkafka 2.3 and later keep the leader epoch of a deleted topic, and never read the one that replaces it.
 */
static int renew_consumer(struct replay *replay, struct error *error)
{
    replay->idle_waits = 0;
    close_consumer(replay);
    int status = open_consumer(replay, error);
    struct replayed_topic *topic;
    SLIST_FOREACH(topic, &replay->topics, link)
    for (int32_t i = 0; status == 0 && i < topic->partition_count; i++)
        status = consume(replay, topic, i, topic->partitions[i].next, error);
    return status;
}

static int start_partitions(struct replay *replay, struct replayed_topic *topic, const json_t *starts,
                            const json_t *ends, struct error *error)
{
    AUTO_JSON json_t *oldest = NULL;
    int status = survey_offsets(replay->survey, topic->name, RD_KAFKA_OFFSET_BEGINNING, &oldest, error);
    while (status == 0 && (size_t)topic->partition_count < json_array_size(ends)) {
        int32_t partition = topic->partition_count;
        int64_t start = offset_in(starts, partition), first = offset_in(oldest, partition);
        bool is_there = start >= first && start <= offset_in(ends, partition);
        if (starts && !is_there)
            replay->trimmed = topic->name;
        status = start_next_partition(replay, topic, is_there ? start : first, error);
    }
    return status;
}

static int note_ends(struct replay *replay, struct replayed_topic *topic, const json_t *starts,
                     bool moves_ends, struct error *error)
{
    AUTO_JSON json_t *ends = NULL;
    int status = survey_offsets(replay->survey, topic->name, RD_KAFKA_OFFSET_END, &ends, error);
    if (status == 0 && json_array_size(ends) > (size_t)topic->partition_count)
        status = start_partitions(replay, topic, starts, ends, error);
    if (status == 0 && json_array_size(ends) < json_array_size(starts))
        replay->trimmed = topic->name;
    for (int32_t i = 0; status == 0 && i < topic->partition_count; i++) {
        struct progress *progress = &topic->partitions[i];
        replay->is_adrift |= (size_t)i < json_array_size(ends) && offset_in(ends, i) != progress->next;
        /* An end that went back is that of a topic which was made anew. */
        if (moves_ends || offset_in(ends, i) < progress->end)
            set_progress(replay, progress, progress->next, offset_in(ends, i));
    }
    replay->noted_ms = clock_monotonic_ms();
    return status;
}

int replay_add(struct replay *replay, const char *name, const json_t *starts, struct error *error)
{
    if (find_topic(replay, name))
        return 0;
    if (!replay->consumer && open_consumer(replay, error) < 0)
        return -error->number;
    struct replayed_topic *topic = calloc(1, sizeof *topic);
    if (!topic)
        return error_no_memory(error);
    snprintf(topic->name, sizeof topic->name, "%s", name);
    SLIST_INSERT_HEAD(&replay->topics, topic, link);
    return note_ends(replay, topic, starts, true, error);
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

static int ask_about_all(struct replay *replay, bool moves_ends, struct error *error)
{
    replay->is_adrift = false;
    struct replayed_topic *topic;
    SLIST_FOREACH(topic, &replay->topics, link)
    if (note_ends(replay, topic, NULL, moves_ends, error) < 0)
        return -error->number;
    return 0;
}

int replay_note_ends(struct replay *replay, struct error *error)
{
    return ask_about_all(replay, true, error);
}

json_t *replay_positions(const struct replay *replay)
{
    AUTO_JSON json_t *by_topic = json_object();
    const struct replayed_topic *topic;
    SLIST_FOREACH(topic, &replay->topics, link)
    {
        json_t *positions = json_array();
        if (json_object_set_new(by_topic, topic->name, positions) < 0)
            return NULL;
        for (int32_t i = 0; i < topic->partition_count; i++)
            if (json_array_append_new(positions, json_integer(topic->partitions[i].next)) < 0)
                return NULL;
    }
    return TAKE_PTR(by_topic);
}

/* The last offsets of a partition may hold no record, so its end counts as well as its records. */
static void pass(struct replay *replay, const rd_kafka_message_t *record)
{
    struct replayed_topic *topic = find_topic(replay, rd_kafka_topic_name(record->rkt));
    struct progress *progress = &topic->partitions[record->partition];
    set_progress(replay, progress, record->offset + !record->err, progress->end);
}

int replay_next(struct replay *replay, rd_kafka_message_t **record, struct error *error)
{
    if (clock_monotonic_ms() - replay->noted_ms >= CHECK_MS && ask_about_all(replay, false, error) < 0)
        return -error->number;
    if (!replay->consumer && open_consumer(replay, error) < 0)
        return -error->number;
    if (replay->idle_waits >= STUCK_WAITS && renew_consumer(replay, error) < 0)
        return -error->number;
    AUTO_RECORD rd_kafka_message_t *next = rd_kafka_consume_queue(replay->queue, WAIT_MS);
    replay->idle_waits = replay->is_adrift && (!next || next->err) ? replay->idle_waits + 1 : 0;
    if (!next || !next->rkt)
        return 0;
    if (next->err == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED)
        return error_set(error, EACCES, "Kafka at %s does not let this client read %s",
                         replay->survey->settings->kafka, rd_kafka_topic_name(next->rkt));
    if (!next->err || next->err == RD_KAFKA_RESP_ERR__PARTITION_EOF)
        pass(replay, next);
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
