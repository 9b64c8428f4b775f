#include "dispatcher/ends.h"

#include "common/alloc/alloc.h"
#include "common/kafka/admin.h"
#include "common/log/log.h"
#include "common/loop/offload.h"

#include <sys/queue.h>

enum {
    TIMEOUT_MS = 3000,
    THREAD_RETRY_MS = 100,
};

#define AUTO_LIST CLEANUP(rd_kafka_topic_partition_list_destroy_at)

struct question {
    STAILQ_ENTRY(question) link;
    int64_t as_of_ms;
    ends_fn *found;
    void *context;
};

struct ends {
    const struct settings *settings;
    struct broker *broker;
    STAILQ_HEAD(, question) questions;
    struct trigger *next;

    /* The thread has these while it runs. It uses the producer, whose connections no fetch holds up. */
    struct offload *asking;
    rd_kafka_t *kafka;
    int64_t as_of_ms;
    struct argument_list list;
    struct error error;
};

/* Sets each offset to that of the first record from `time` on, or to -1. The time may be RD_KAFKA_OFFSET_END.
 */
static int look_up(struct ends *ends, rd_kafka_topic_partition_list_t *list, int64_t time)
{
    for (int i = 0; i < list->cnt; i++)
        list->elems[i].offset = time;
    rd_kafka_resp_err_t code = rd_kafka_offsets_for_times(ends->kafka, list, TIMEOUT_MS);
    for (int i = 0; i < list->cnt && !code; i++)
        code = list->elems[i].err;
    return code ? error_set(&ends->error, EIO, "%s", rd_kafka_err2str(code)) : 0;
}

static void ask(void *context)
{
    struct ends *ends = context;
    int counts[TOPIC_COUNT];
    if (kafka_ensure_topics(ends->kafka, ends->settings, TIMEOUT_MS, counts, &ends->error) < 0)
        return;
    struct topic_names topics;
    topic_names_init(&topics, ends->settings->namespace);
    AUTO_LIST rd_kafka_topic_partition_list_t *last = rd_kafka_topic_partition_list_new(counts[0]);
    for (int i = 0; i < JOB_TOPIC_COUNT; i++)
        rd_kafka_topic_partition_list_add_range(last, topics.of[i], 0, counts[i] - 1);
    AUTO_LIST rd_kafka_topic_partition_list_t *later = rd_kafka_topic_partition_list_copy(last);
    if (look_up(ends, last, RD_KAFKA_OFFSET_END) < 0 ||
        (ends->as_of_ms > 0 && look_up(ends, later, ends->as_of_ms + 1) < 0))
        return;

    for (const rd_kafka_topic_partition_t *end = last->elems; end < last->elems + last->cnt; end++) {
        int64_t cut = rd_kafka_topic_partition_list_find(later, end->topic, end->partition)->offset;
        char name[PARTITION_NAME_SIZE];
        partition_name_of(ends->settings, end->topic, end->partition, name);
        limit_list_add(&ends->list, name, cut >= 0 && cut < end->offset ? cut : end->offset);
    }
}

static void answer_first(struct ends *ends, struct argument_list *list)
{
    AUTO_FREE struct question *question = STAILQ_FIRST(&ends->questions);
    STAILQ_REMOVE_HEAD(&ends->questions, link);
    question->found(question->context, list);
}

static void on_asked(void *context)
{
    struct ends *ends = context;
    broker_give_back(ends->broker);
    struct argument_list list = TAKE_AND_LEAVE(ends->list, (struct argument_list){0});
    if (list.count == 0)
        log_warning("a cancel waits, since Kafka does not say where the job topics end: %s",
                    ends->error.message);
    answer_first(ends, list.count > 0 ? &list : NULL);
    trigger_soon(ends->next);
}

static void ask_next(void *context)
{
    struct ends *ends = context;
    if (STAILQ_EMPTY(&ends->questions) || offload_is_busy(ends->asking))
        return;
    ends->as_of_ms = STAILQ_FIRST(&ends->questions)->as_of_ms;
    ends->kafka = broker_lend(ends->broker);
    if (!offload_start(ends->asking))
        trigger_after(ends->next, THREAD_RETRY_MS);
}

void ends_find(struct ends *ends, int64_t as_of_ms, ends_fn *found, void *context)
{
    struct question *question = NEW(struct question);
    *question = (struct question){.as_of_ms = as_of_ms, .found = found, .context = context};
    STAILQ_INSERT_TAIL(&ends->questions, question, link);
    trigger_soon(ends->next);
}

struct ends *ends_new(struct event_base *base, const struct settings *settings, struct broker *broker)
{
    struct ends *ends = NEW(struct ends);
    *ends = (struct ends){
        .settings = settings,
        .broker = broker,
        .next = trigger_new(base, ask_next, ends),
        .asking = offload_new(base, ask, on_asked, ends),
    };
    STAILQ_INIT(&ends->questions);
    return ends;
}

void ends_destroy(struct ends *ends)
{
    if (!ends)
        return;
    offload_destroy(ends->asking);
    while (!STAILQ_EMPTY(&ends->questions))
        answer_first(ends, NULL);
    command_release(&ends->list.items);
    trigger_destroy(ends->next);
    free(ends);
}
