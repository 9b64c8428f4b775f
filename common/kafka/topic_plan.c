#include "common/kafka/topic_plan.h"

#include <inttypes.h>

enum {
    /* A topic's size limit applies to a whole batch. Kafka's own default leaves this much above 1,000,000. */
    BATCH_OVERHEAD_BYTES = 48588,
    WEEK_MS = 7 * 24 * 3600000,
    MANY_PARTITIONS = 12,
};

static const struct {
    const char *name;
    int64_t kafkas_default; /* a refused value gives way towards this one; 0 if it cannot */
    const char *consequence;
} plan_settings[PLAN_SETTING_COUNT] = {
    [PLAN_REPLICAS] = {"replication.factor", 0, "With fewer than three, losing a broker can lose records"},
    [PLAN_PARTITIONS] = {"partitions", 0,
                         "Their number bounds how many dispatchers share a job topic, "
                         "and how many clients have an inbox to themselves"},
    [PLAN_IN_SYNC_REPLICAS] = {"min.insync.replicas", 0, "Below 2, losing a broker can lose records"},
    [PLAN_COMPACTION] = {"cleanup.policy", 0, "A batch's record lasts only for the topic's retention"},
    [PLAN_MESSAGE_BYTES] =
        {"max.message.bytes", 1000000 + BATCH_OVERHEAD_BYTES,
         "A job above the limit fails, so set max-record-bytes 48588 below the topic's limit"},
    [PLAN_SEGMENT_MS] = {"segment.ms", WEEK_MS, "Old records take up space for longer"},
    [PLAN_RETENTION_MS] = {"retention.ms", 0, "Records are kept for the broker's own retention"},
};

const char *plan_setting_name(enum plan_setting setting)
{
    return plan_settings[setting].name;
}

void plan_setting_format(enum plan_setting setting, int64_t value, char text[PLAN_TEXT_SIZE])
{
    if (value == BROKERS_DEFAULT || setting == PLAN_COMPACTION)
        snprintf(text, PLAN_TEXT_SIZE, "%s", value == BROKERS_DEFAULT ? "the broker's default" : "compact");
    else
        snprintf(text, PLAN_TEXT_SIZE, "%" PRId64, value);
}

void topic_plan_explain(struct buffer *text, const struct topic_search *search, enum plan_setting setting)
{
    char wanted[PLAN_TEXT_SIZE], created[PLAN_TEXT_SIZE];
    plan_setting_format(setting, search->wanted.of[setting], wanted);
    plan_setting_format(setting, search->created.of[setting], created);
    buffer_printf(text, "refused %s=%s, so sandq used %s. %s", plan_setting_name(setting), wanted, created,
                  plan_settings[setting].consequence);
}

static struct topic_plan with_replicas(struct topic_plan plan, int64_t replicas)
{
    plan.of[PLAN_REPLICAS] = replicas;
    plan.of[PLAN_IN_SYNC_REPLICAS] = replicas >= SAFE_REPLICAS ? SAFE_IN_SYNC_REPLICAS : BROKERS_DEFAULT;
    return plan;
}

struct topic_plan topic_plan_wanted(const struct settings *settings)
{
    const struct topic_plan plan = {{
        [PLAN_PARTITIONS] = settings->partitions,
        [PLAN_COMPACTION] = BROKERS_DEFAULT,
        [PLAN_MESSAGE_BYTES] = settings->max_record_bytes + BATCH_OVERHEAD_BYTES,
        [PLAN_SEGMENT_MS] = BROKERS_DEFAULT,
        [PLAN_RETENTION_MS] = BROKERS_DEFAULT,
    }};
    return with_replicas(plan, settings->replication_factor ?: SAFE_REPLICAS);
}

bool topic_plan_is_refusal(rd_kafka_resp_err_t answer)
{
    switch (answer) {
    case RD_KAFKA_RESP_ERR_POLICY_VIOLATION:
    case RD_KAFKA_RESP_ERR_INVALID_CONFIG:
    case RD_KAFKA_RESP_ERR_INVALID_REQUEST:
    case RD_KAFKA_RESP_ERR_INVALID_PARTITIONS:
    case RD_KAFKA_RESP_ERR_INVALID_REPLICATION_FACTOR:
    case RD_KAFKA_RESP_ERR_INVALID_REPLICA_ASSIGNMENT:
    case RD_KAFKA_RESP_ERR_UNKNOWN: /* what a broker makes of any other exception in its policy */
        return true;
    default:
        return false;
    }
}

struct trials {
    const struct topic_search *search;
    struct topic_plan allowed;
    rd_kafka_resp_err_t failure; /* an answer that no trial can change, after which nothing more is asked */
};

static bool try_plan(struct trials *trials, struct topic_plan plan)
{
    if (trials->failure)
        return false;
    rd_kafka_resp_err_t answer = trials->search->request(trials->search->context, &plan, true);
    if (!answer)
        trials->allowed = plan;
    else if (!topic_plan_is_refusal(answer) || answer == RD_KAFKA_RESP_ERR_INVALID_REPLICATION_FACTOR)
        trials->failure = answer;
    return !answer;
}

static bool try_value(struct trials *trials, enum plan_setting setting, int64_t value)
{
    struct topic_plan plan = trials->allowed;
    plan.of[setting] = value;
    return try_plan(trials, plan);
}

static bool is_repeated(const int64_t *choices, size_t index)
{
    for (size_t i = 0; i < index; i++)
        if (choices[i] == choices[index])
            return true;
    return false;
}

/* A policy may set a least number of partitions as well as a most, and may require some of the properties. */
static bool find_any_allowed(struct trials *trials, struct topic_plan wanted)
{
    const int64_t counts[] = {wanted.of[PLAN_PARTITIONS],
                              trials->search->settings->partitions,
                              1,
                              3,
                              MANY_PARTITIONS,
                              BROKERS_DEFAULT};
    const int kept_below[] = {PLAN_SETTING_COUNT, PLAN_IN_SYNC_REPLICAS + 1, PLAN_FIRST_CONFIG};
    for (size_t i = 0; i < LENGTH_OF(counts); i++) {
        for (size_t k = 0; k < LENGTH_OF(kept_below) && !is_repeated(counts, i); k++) {
            struct topic_plan plan = wanted;
            plan.of[PLAN_PARTITIONS] = counts[i];
            for (int setting = kept_below[k]; setting < PLAN_SETTING_COUNT; setting++)
                plan.of[setting] = BROKERS_DEFAULT;
            if (try_plan(trials, plan))
                return true;
        }
    }
    return false;
}

static void move_towards(struct trials *trials, enum plan_setting setting, int64_t wanted)
{
    const int64_t *allowed = &trials->allowed.of[setting];
    if (*allowed == wanted || try_value(trials, setting, wanted))
        return;
    /* A size limit below Kafka's default would serve no better than the default. */
    int64_t start = plan_settings[setting].kafkas_default;
    if (start && (setting != PLAN_MESSAGE_BYTES || wanted > start))
        try_value(trials, setting, start);
    for (int64_t refused = wanted; *allowed != BROKERS_DEFAULT && llabs(refused - *allowed) > 1;) {
        int64_t middle = (refused + *allowed) / 2;
        if (!try_value(trials, setting, middle))
            refused = middle;
    }
}

static rd_kafka_resp_err_t create_with(struct topic_search *search, struct topic_plan wanted)
{
    search->created = wanted;
    rd_kafka_resp_err_t answer = search->request(search->context, &wanted, false);
    if (!topic_plan_is_refusal(answer) || answer == RD_KAFKA_RESP_ERR_INVALID_REPLICATION_FACTOR)
        return answer;
    struct trials trials = {.search = search};
    if (!find_any_allowed(&trials, wanted))
        return trials.failure ?: answer;
    for (enum plan_setting setting = PLAN_PARTITIONS; setting < PLAN_SETTING_COUNT; setting++)
        move_towards(&trials, setting, wanted.of[setting]);
    search->created = trials.allowed;
    return trials.failure ?: search->request(search->context, &trials.allowed, false);
}

/*
 * Only the controller can say how many replicas fit: metadata leaves out a broker that is restarting. A
 * number that the operator chose gives way only to one that is as safe.
 */
rd_kafka_resp_err_t topic_plan_create(struct topic_search *search)
{
    int64_t chosen = search->settings->replication_factor;
    const int64_t choices[] = {chosen ?: SAFE_REPLICAS, chosen ? SAFE_REPLICAS : 2,
                               chosen > 1 ? chosen : BROKERS_DEFAULT};
    rd_kafka_resp_err_t answer = RD_KAFKA_RESP_ERR_UNKNOWN;
    bool has_few_brokers = !chosen;
    for (size_t i = 0; i < LENGTH_OF(choices) && topic_plan_is_refusal(answer); i++) {
        if (is_repeated(choices, i))
            continue;
        struct topic_plan plan = with_replicas(search->wanted, choices[i]);
        if (has_few_brokers)
            search->wanted = plan;
        answer = create_with(search, plan);
        has_few_brokers = has_few_brokers && answer == RD_KAFKA_RESP_ERR_INVALID_REPLICATION_FACTOR;
    }
    return answer;
}
