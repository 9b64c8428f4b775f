#include "dispatcher/partition/end_finder.h"

#include "common/alloc/alloc.h"
#include "common/kafka/admin.h"
#include "common/log/log.h"
#include "common/loop/offload.h"

enum {
    TIMEOUT_MS = 3000,
    THREAD_RETRY_MS = 100,
};

struct end_query {
    STAILQ_ENTRY(end_query) link;
    int64_t as_of_ms;
    end_offsets_fn *found;
    void *context;
};

struct end_finder {
    const struct cluster_member *member;
    STAILQ_HEAD(, end_query) queries;
    struct trigger *next;

    /* The thread has these while it runs. It uses the producer, whose connections no fetch holds up. */
    struct offload *thread;
    rd_kafka_t *kafka;
    int64_t as_of_ms;
    struct resp_array list;
    struct error error;
};

/* Sets each offset to that of the first record from `time` on, or -1. `time` may be RD_KAFKA_OFFSET_END. */
static int look_up(struct end_finder *finder, partition_list *list, int64_t time)
{
    for (int i = 0; i < list->cnt; i++)
        list->elems[i].offset = time;
    rd_kafka_resp_err_t code = rd_kafka_offsets_for_times(finder->kafka, list, TIMEOUT_MS);
    for (int i = 0; i < list->cnt && !code; i++)
        code = list->elems[i].err;
    return code ? error_set(&finder->error, EIO, "%s", rd_kafka_err2str(code)) : 0;
}

static void query_kafka(void *context)
{
    struct end_finder *finder = context;
    int counts[TOPIC_COUNT];
    if (kafka_ensure_topics(finder->kafka, finder->member->settings, TIMEOUT_MS, counts, &finder->error) < 0)
        return;
    AUTO_PARTITIONS partition_list *ends = rd_kafka_topic_partition_list_new(counts[0]);
    for (int i = 0; i < JOB_TOPIC_COUNT; i++)
        rd_kafka_topic_partition_list_add_range(ends, finder->member->topics.of[i], 0, counts[i] - 1);
    AUTO_PARTITIONS partition_list *later = rd_kafka_topic_partition_list_copy(ends);
    if (look_up(finder, ends, RD_KAFKA_OFFSET_END) < 0 ||
        (finder->as_of_ms > 0 && look_up(finder, later, finder->as_of_ms + 1) < 0))
        return;

    for (const rd_kafka_topic_partition_t *end = ends->elems; end < ends->elems + ends->cnt; end++) {
        int64_t cut = rd_kafka_topic_partition_list_find(later, end->topic, end->partition)->offset;
        char name[PARTITION_NAME_SIZE];
        partition_name_of(finder->member->settings, end->topic, end->partition, name);
        resp_add(&finder->list,
                 ARGS(ARG_TEXT(name), ARG_NUMBER(cut >= 0 && cut < end->offset ? cut : end->offset)));
    }
}

static void answer_first(struct end_finder *finder)
{
    AUTO_FREE struct end_query *query = STAILQ_FIRST(&finder->queries);
    STAILQ_REMOVE_HEAD(&finder->queries, link);
    query->found(query->context, TAKE_AND_LEAVE(finder->list, (struct resp_array){0}));
}

static void on_queried(void *context)
{
    struct end_finder *finder = context;
    broker_give_back(finder->member->broker);
    if (finder->list.count == 0)
        log_warning("a cancel waits, since Kafka does not say where the job topics end: %s",
                    finder->error.message);
    answer_first(finder);
    trigger_soon(finder->next);
}

static void start_next(void *context)
{
    struct end_finder *finder = context;
    if (STAILQ_EMPTY(&finder->queries) || offload_is_busy(finder->thread))
        return;
    finder->as_of_ms = STAILQ_FIRST(&finder->queries)->as_of_ms;
    finder->kafka = broker_lend(finder->member->broker);
    if (!offload_start(finder->thread)) {
        broker_give_back(finder->member->broker);
        trigger_after(finder->next, THREAD_RETRY_MS);
    }
}

void end_finder_query(struct end_finder *finder, int64_t as_of_ms, end_offsets_fn *found, void *context)
{
    struct end_query *query = NEW(struct end_query);
    *query = (struct end_query){.as_of_ms = as_of_ms, .found = found, .context = context};
    STAILQ_INSERT_TAIL(&finder->queries, query, link);
    trigger_soon(finder->next);
}

struct end_finder *end_finder_new(const struct cluster_member *member)
{
    struct end_finder *finder = NEW(struct end_finder);
    *finder = (struct end_finder){
        .member = member,
        .next = trigger_new(member->base, start_next, finder),
        .thread = offload_new(member->base, query_kafka, on_queried, finder),
    };
    STAILQ_INIT(&finder->queries);
    return finder;
}

void end_finder_destroy(struct end_finder *finder)
{
    offload_destroy(finder->thread);
    resp_release(&finder->list);
    while (!STAILQ_EMPTY(&finder->queries))
        answer_first(finder);
    trigger_destroy(finder->next);
    free(finder);
}
