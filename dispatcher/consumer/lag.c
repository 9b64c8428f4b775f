/* The consumer's own watermarks are of no use: they stand still whenever it stops fetching. */
#include "dispatcher/consumer/lag.h"

#include "common/alloc/alloc.h"
#include "common/json/text.h"
#include "common/loop/offload.h"
#include "common/redis/admission.h"

#include <sys/param.h>

enum {
    REST_MS = 2000,
    TIMEOUT_MS = 1000,
};

struct lag {
    struct cluster_member *member;
    const struct job_consumer *consumer;
    struct trigger *tick;

    /* The thread has these while it runs. The last two stay as they were if Kafka does not answer. */
    struct offload *thread;
    rd_kafka_t *kafka;
    partition_list *positions, *starts, *ends;
};

static int64_t offset_in(const partition_list *list, const rd_kafka_topic_partition_t *partition)
{
    const rd_kafka_topic_partition_t *found =
        list ? rd_kafka_topic_partition_list_find(list, partition->topic, partition->partition) : NULL;
    return found && !found->err ? MAX(found->offset, 0) : 0;
}

/* Retention may have taken records that were never read. */
static int64_t count_unread(const struct lag *lag, const rd_kafka_topic_partition_t *position)
{
    int64_t from = MAX(position->offset, offset_in(lag->starts, position));
    return MAX(offset_in(lag->ends, position) - from, 0);
}

static void look_up(struct lag *lag, int64_t which, partition_list **kept)
{
    AUTO_PARTITIONS partition_list *list = rd_kafka_topic_partition_list_copy(lag->positions);
    for (int i = 0; i < list->cnt; i++)
        list->elems[i].offset = which;
    if (rd_kafka_offsets_for_times(lag->kafka, list, TIMEOUT_MS))
        return;
    rd_kafka_topic_partition_list_destroy_at(kept);
    *kept = TAKE_PTR(list);
}

static void query_kafka(void *context)
{
    struct lag *lag = context;
    look_up(lag, RD_KAFKA_OFFSET_END, &lag->ends);
    int64_t unread = 0;
    for (int i = 0; i < lag->positions->cnt; i++)
        unread += count_unread(lag, &lag->positions->elems[i]);
    if (unread > 0)
        look_up(lag, RD_KAFKA_OFFSET_BEGINNING, &lag->starts);
}

static void report(const struct lag *lag)
{
    AUTO_PARTITIONS partition_list *positions = consumer_positions(lag->consumer);
    AUTO_JSON json_t *unread = alloc_checked(json_object());
    for (int i = 0; i < positions->cnt; i++) {
        const rd_kafka_topic_partition_t *position = &positions->elems[i];
        char name[PARTITION_NAME_SIZE];
        partition_name_of(lag->member->settings, position->topic, position->partition, name);
        json_object_set_new(unread, name, json_integer(count_unread(lag, position)));
    }
    if (redis_is_joined(lag->member->redis))
        redis_report_backlog(lag->member->redis, unread);
}

static void on_queried(void *context)
{
    struct lag *lag = context;
    broker_give_back(lag->member->broker);
    report(lag);
    trigger_after(lag->tick, REST_MS);
}

static void on_tick(void *context)
{
    struct lag *lag = context;
    if (lag->member->stopping)
        return;
    rd_kafka_topic_partition_list_destroy_at(&lag->positions);
    lag->positions = consumer_positions(lag->consumer);
    lag->kafka = broker_lend(lag->member->broker);
    if (lag->positions->cnt == 0 || !broker_is_worth_asking(lag->member->broker) ||
        !offload_start(lag->thread))
        on_queried(lag);
}

struct lag *lag_new(struct cluster_member *member, const struct job_consumer *consumer)
{
    struct lag *lag = NEW(struct lag);
    *lag = (struct lag){
        .member = member,
        .consumer = consumer,
        .tick = trigger_new(member->base, on_tick, lag),
        .thread = offload_new(member->base, query_kafka, on_queried, lag),
    };
    trigger_after(lag->tick, REST_MS);
    return lag;
}

void lag_destroy(struct lag *lag)
{
    if (!lag)
        return;
    offload_destroy(lag->thread);
    trigger_destroy(lag->tick);
    rd_kafka_topic_partition_list_destroy_at(&lag->positions);
    rd_kafka_topic_partition_list_destroy_at(&lag->starts);
    rd_kafka_topic_partition_list_destroy_at(&lag->ends);
    free(lag);
}
