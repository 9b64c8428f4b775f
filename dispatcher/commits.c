#include "dispatcher/commits.h"

#include "common/alloc/alloc.h"

enum {
    TIMEOUT_MS = 3000,
};

#define AUTO_LIST CLEANUP(rd_kafka_topic_partition_list_destroy_at)

static const rd_kafka_topic_partition_t *answer_for(const rd_kafka_topic_partition_list_t *list,
                                                    const struct commit_slip *slip)
{
    const rd_kafka_topic_partition_t *entry =
        list ? rd_kafka_topic_partition_list_find(list, slip->topic, slip->index) : NULL;
    return entry && !entry->err ? entry : NULL;
}

static int read_commits(rd_kafka_t *consumer, struct commit_slip *slips, size_t count, struct error *error)
{
    AUTO_LIST rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new((int)count);
    for (size_t i = 0; i < count; i++)
        rd_kafka_topic_partition_list_add(list, slips[i].topic, slips[i].index);
    rd_kafka_resp_err_t code = rd_kafka_committed(consumer, list, TIMEOUT_MS);
    if (code)
        return error_set(error, EIO, "cannot read the group's offsets: %s", rd_kafka_err2str(code));

    for (struct commit_slip *slip = slips; slip < slips + count; slip++) {
        const rd_kafka_topic_partition_t *entry = answer_for(list, slip);
        slip->was_read = entry != NULL;
        if (entry)
            slip->found = commit_parse(entry->offset, (struct slice){entry->metadata, entry->metadata_size});
    }
    return 0;
}

static bool needs_writing(const struct commit_slip *slip)
{
    bool vanished = slip->expects_commit && slip->found.offset == NO_OFFSET;
    return slip->was_read && slip->wants_commit && !vanished && !commit_equal(&slip->found, &slip->wanted);
}

static void add_commit(rd_kafka_topic_partition_list_t *list, const struct commit_slip *slip)
{
    char metadata[COMMIT_METADATA_SIZE];
    commit_format(&slip->wanted, metadata);
    rd_kafka_topic_partition_t *entry = rd_kafka_topic_partition_list_add(list, slip->topic, slip->index);
    entry->offset = slip->wanted.offset;
    entry->metadata = alloc_string(metadata);
    entry->metadata_size = strlen(metadata);
}

static int write_commits(rd_kafka_t *consumer, struct commit_slip *slips, size_t count, struct error *error)
{
    AUTO_LIST rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new((int)count);
    for (size_t i = 0; i < count; i++)
        if (needs_writing(&slips[i]))
            add_commit(list, &slips[i]);
    if (list->cnt == 0)
        return 0;

    /* rd_kafka_commit() has no timeout. */
    CLEANUP(rd_kafka_queue_destroy_at) rd_kafka_queue_t *queue = rd_kafka_queue_new(consumer);
    rd_kafka_resp_err_t code = rd_kafka_commit_queue(consumer, list, queue, NULL, NULL);
    CLEANUP(rd_kafka_event_destroy_at)
    rd_kafka_event_t *answer = code ? NULL : rd_kafka_queue_poll(queue, TIMEOUT_MS);
    if (!code)
        code = answer ? rd_kafka_event_error(answer) : RD_KAFKA_RESP_ERR__TIMED_OUT;
    if (code)
        return error_set(error, EIO, "cannot commit offsets: %s", rd_kafka_err2str(code));

    for (struct commit_slip *slip = slips; slip < slips + count; slip++)
        if (needs_writing(slip) && answer_for(rd_kafka_event_topic_partition_list(answer), slip))
            slip->found = slip->wanted;
    return 0;
}

int commits_exchange(rd_kafka_t *consumer, struct commit_slip *slips, size_t count, struct error *error)
{
    if (count == 0)
        return 0;
    if (read_commits(consumer, slips, count, error) < 0)
        return -error->number;
    return write_commits(consumer, slips, count, error);
}
