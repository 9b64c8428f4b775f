#include "dispatcher/status/durability.h"

#include "common/alloc/alloc.h"
#include "common/json/text.h"
#include "common/kafka/admin.h"
#include "common/loop/offload.h"
#include "common/metrics/exposition.h"

#include <sys/param.h>

enum {
    REST_MS = 10000,
    RETRY_MS = 1000,
    TIMEOUT_MS = 2000,
};

struct durability {
    struct cluster_member *member;
    struct trigger *tick;
    json_t *weak_topics;
    bool has_checked;

    /* The thread has these while it runs. */
    struct offload *thread;
    rd_kafka_t *kafka;
    json_t *found; /* NULL if Kafka has not answered */
};

struct checked_topic {
    const char *name;
    bool is_keyed; /* only the last record of a key matters, so it may be compacted */
};

static void add_weakness(json_t *list, const char *topic, const char *setting, const char *value,
                         const char *needed)
{
    json_array_append_new(list, json_pack("{ss ss ss ss}", "topic", topic, "setting", setting, "value", value,
                                          "needed", needed));
}

/* Returns the fewest replicas of any partition, 0 for a topic that is missing or hidden, or -1 on failure. */
static int count_replicas(rd_kafka_t *kafka, const char *name)
{
    CLEANUP(rd_kafka_topic_destroy_at) rd_kafka_topic_t *topic = rd_kafka_topic_new(kafka, name, NULL);
    CLEANUP(rd_kafka_metadata_destroy_at) const struct rd_kafka_metadata *metadata = NULL;
    if (!topic || rd_kafka_metadata(kafka, 0, topic, &metadata, TIMEOUT_MS))
        return -1;
    int fewest = 0;
    for (int i = 0; metadata->topic_cnt == 1 && i < metadata->topics->partition_cnt; i++) {
        int count = metadata->topics->partitions[i].replica_cnt;
        fewest = i == 0 ? count : MIN(fewest, count);
    }
    return fewest;
}

/* Returns the value that the setting should have instead, or NULL. */
static const char *better_value(const struct checked_topic *topic, int replicas, const char *setting,
                                const char *value)
{
    /* With too few replicas, raising this setting would only stop all writes. */
    if (strcmp(setting, "min.insync.replicas") == 0)
        return replicas >= SAFE_REPLICAS && strtol(value, NULL, 10) < SAFE_IN_SYNC_REPLICAS ? "2" : NULL;
    if (strcmp(setting, "unclean.leader.election.enable") == 0)
        return strcmp(value, "true") == 0 ? "false" : NULL;
    if (strcmp(setting, "cleanup.policy") == 0)
        return !topic->is_keyed && strstr(value, "compact") ? "delete" : NULL;
    return NULL;
}

/* Returns whether Kafka has answered. An account that may not read the settings is given none. */
static bool check_settings(rd_kafka_t *kafka, const struct checked_topic *topic, int replicas, json_t *list)
{
    AUTO_JSON json_t *settings = kafka_topic_settings(kafka, topic->name, TIMEOUT_MS);
    const char *setting;
    json_t *value;
    json_object_foreach (settings, setting, value) {
        const char *needed = better_value(topic, replicas, setting, json_string_value(value));
        if (needed)
            add_weakness(list, topic->name, setting, json_string_value(value), needed);
    }
    return settings != NULL;
}

/* Returns whether Kafka has answered. */
static bool check_topic(rd_kafka_t *kafka, const struct checked_topic *topic, json_t *list)
{
    int replicas = count_replicas(kafka, topic->name);
    if (replicas <= 0)
        return replicas == 0;
    if (replicas < SAFE_REPLICAS)
        add_weakness(list, topic->name, "replication.factor", replicas == 1 ? "1" : "2", "3");
    return check_settings(kafka, topic, replicas, list);
}

static void query_kafka(void *context)
{
    struct durability *durability = context;
    AUTO_FREE char *batches = alloc_printf("%s.batches", durability->member->settings->namespace);
    struct checked_topic topics[TOPIC_COUNT + 3] = {
        [TOPIC_COUNT] = {durability->member->topics.inboxes, false},
        {batches, true},
        {"__consumer_offsets", true},
    };
    for (int i = 0; i < TOPIC_COUNT; i++)
        topics[i].name = durability->member->topics.of[i];

    AUTO_JSON json_t *list = alloc_checked(json_array());
    for (size_t i = 0; i < LENGTH_OF(topics); i++)
        if (!check_topic(durability->kafka, &topics[i], list))
            return;
    durability->found = TAKE_PTR(list);
}

static void on_queried(void *context)
{
    struct durability *durability = context;
    broker_give_back(durability->member->broker);
    trigger_after(durability->tick, durability->found ? REST_MS : RETRY_MS);
    if (!durability->found)
        return;
    json_decref(durability->weak_topics);
    durability->weak_topics = TAKE_PTR(durability->found);
    durability->has_checked = true;
}

static void on_tick(void *context)
{
    struct durability *durability = context;
    if (durability->member->stopping || offload_is_busy(durability->thread))
        return;
    durability->kafka = broker_lend(durability->member->broker);
    if (!broker_is_worth_asking(durability->member->broker) || !offload_start(durability->thread))
        on_queried(durability);
}

void durability_resume(struct durability *durability)
{
    if (!durability->has_checked)
        trigger_soon(durability->tick);
}

json_t *durability_weak_topics(const struct durability *durability)
{
    return durability->weak_topics;
}

void durability_expose(const struct durability *durability, struct buffer *text)
{
    expose_single(text, "weak_topic_settings", "Settings of topics that are weaker than the guarantees need.",
                  (double)json_array_size(durability->weak_topics));
    expose_heading(text, "topic_weak", "gauge", "1 for each of them.");
    size_t i;
    json_t *weakness;
    json_array_foreach (durability->weak_topics, i, weakness)
        expose_value(text, "topic_weak",
                     LABELS("topic", json_member_string(weakness, "topic"), "setting",
                            json_member_string(weakness, "setting")),
                     1);
}

struct durability *durability_new(struct cluster_member *member)
{
    struct durability *durability = NEW(struct durability);
    *durability = (struct durability){
        .member = member,
        .tick = trigger_new(member->base, on_tick, durability),
        .weak_topics = alloc_checked(json_array()),
        .thread = offload_new(member->base, query_kafka, on_queried, durability),
    };
    return durability;
}

void durability_destroy(struct durability *durability)
{
    if (!durability)
        return;
    offload_destroy(durability->thread);
    trigger_destroy(durability->tick);
    json_decref(durability->weak_topics);
    json_decref(durability->found);
    free(durability);
}
