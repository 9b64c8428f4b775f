#include "common/kafka/topic_creator.h"

enum {
    TRIES = 4, /* a broker hangs up on each connection whose login has lapsed */
    REASON_SIZE = 256,
};

DEFINE_CLEANUP(rd_kafka_NewTopic_t *, rd_kafka_NewTopic_destroy)

struct creation {
    const struct topic_creator *creator;
    const char *name;
    char reason[REASON_SIZE];  /* for the latest answer */
    char refusal[REASON_SIZE]; /* for the refusal that says most */
    bool is_refusal_of_replicas;
};

static rd_kafka_NewTopic_t *new_topic(struct creation *creation, const struct topic_plan *plan)
{
    rd_kafka_NewTopic_t *topic =
        rd_kafka_NewTopic_new(creation->name, (int)plan->of[PLAN_PARTITIONS], (int)plan->of[PLAN_REPLICAS],
                              creation->reason, sizeof creation->reason);
    for (enum plan_setting setting = PLAN_FIRST_CONFIG; topic && setting < PLAN_SETTING_COUNT; setting++) {
        char value[PLAN_TEXT_SIZE];
        plan_setting_format(setting, plan->of[setting], value);
        if (plan->of[setting] != BROKERS_DEFAULT)
            rd_kafka_NewTopic_set_config(topic, plan_setting_name(setting), value);
    }
    return topic;
}

static rd_kafka_resp_err_t request_once(struct creation *creation, const struct topic_plan *plan,
                                        bool is_trial)
{
    rd_kafka_t *kafka = creation->creator->kafka;
    CLEANUP(rd_kafka_NewTopic_destroy_at) rd_kafka_NewTopic_t *topic = new_topic(creation, plan);
    if (!topic)
        return RD_KAFKA_RESP_ERR__INVALID_ARG;
    CLEANUP(rd_kafka_queue_destroy_at) rd_kafka_queue_t *queue = rd_kafka_queue_new(kafka);
    CLEANUP(rd_kafka_AdminOptions_destroy_at)
    rd_kafka_AdminOptions_t *options = rd_kafka_AdminOptions_new(kafka, RD_KAFKA_ADMIN_OP_CREATETOPICS);
    rd_kafka_AdminOptions_set_request_timeout(options, creation->creator->timeout_ms, NULL, 0);
    rd_kafka_AdminOptions_set_validate_only(options, is_trial, NULL, 0);
    rd_kafka_CreateTopics(kafka, &topic, 1, options, queue);

    /* The request's own timeout ends this wait. */
    CLEANUP(rd_kafka_event_destroy_at) rd_kafka_event_t *answer = rd_kafka_queue_poll(queue, -1);
    rd_kafka_resp_err_t code = answer ? rd_kafka_event_error(answer) : RD_KAFKA_RESP_ERR__TIMED_OUT;
    const char *detail = NULL;
    size_t count = 0;
    const rd_kafka_topic_result_t **results =
        code ? NULL : rd_kafka_CreateTopics_result_topics(rd_kafka_event_CreateTopics_result(answer), &count);
    if (count == 1) {
        code = rd_kafka_topic_result_error(results[0]);
        detail = rd_kafka_topic_result_error_string(results[0]);
    }
    snprintf(creation->reason, sizeof creation->reason, "%s", detail ?: rd_kafka_err2str(code));
    return code;
}

static rd_kafka_resp_err_t request(void *context, const struct topic_plan *plan, bool is_trial)
{
    struct creation *creation = context;
    rd_kafka_resp_err_t code = RD_KAFKA_RESP_ERR__TRANSPORT;
    for (int i = 0; i < TRIES && code == RD_KAFKA_RESP_ERR__TRANSPORT; i++)
        code = request_once(creation, plan, is_trial);

    /* The first refusal is about what was wanted, unless it only says that the cluster is small. */
    bool is_of_replicas = code == RD_KAFKA_RESP_ERR_INVALID_REPLICATION_FACTOR;
    if (topic_plan_is_refusal(code) &&
        (!*creation->refusal || (creation->is_refusal_of_replicas && !is_of_replicas))) {
        memcpy(creation->refusal, creation->reason, sizeof creation->refusal);
        creation->is_refusal_of_replicas = is_of_replicas;
    }
    return code;
}

static void note_refused_settings(struct topic_creator *creator, const char *name,
                                  const struct topic_search *search)
{
    for (enum plan_setting setting = 0; setting < PLAN_SETTING_COUNT; setting++) {
        int64_t wanted = search->wanted.of[setting];
        if (wanted == BROKERS_DEFAULT || wanted == search->created.of[setting])
            continue;
        AUTO_BUFFER struct buffer explanation = {0};
        topic_plan_explain(&explanation, search, setting);
        const char *text = buffer_slice(&explanation).data;
        creator->warnings = creator->warnings ?: json_object();
        const char *earlier = json_member_string(creator->warnings, text);
        json_object_set_new(creator->warnings, text,
                            earlier ? json_sprintf("%s, %s", earlier, name) : json_string(name));
    }
}

int topic_creator_create(struct topic_creator *creator, const char *name, const struct topic_plan *wanted,
                         struct error *error)
{
    const struct settings *settings = creator->settings;
    struct creation creation = {.creator = creator, .name = name};
    struct topic_search search = {
        .settings = settings, .request = request, .context = &creation, .wanted = *wanted};
    rd_kafka_resp_err_t code = topic_plan_create(&search);
    if (!code)
        note_refused_settings(creator, name, &search);
    if (!code || code == RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS)
        return 0;
    if (code == RD_KAFKA_RESP_ERR__TRANSPORT || code == RD_KAFKA_RESP_ERR__TIMED_OUT)
        return kafka_unreachable(settings, code, error);
    return error_set(error, code == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED ? EACCES : EIO,
                     "Kafka at %s cannot create topic %s: %s", settings->kafka, name,
                     topic_plan_is_refusal(code) ? creation.refusal : creation.reason);
}

void topic_creator_finish(struct topic_creator *creator)
{
    const struct warning_handler *handler = &creator->settings->warnings;
    AUTO_JSON json_t *warnings = TAKE_PTR(creator->warnings);
    const char *text;
    json_t *topics;
    json_object_foreach (warnings, text, topics) {
        AUTO_BUFFER struct buffer line = {0};
        buffer_printf(&line, "Kafka at %s %s. The topics: %s", creator->settings->kafka, text,
                      json_string_value(topics));
        if (handler->warn && !line.failed)
            handler->warn(handler->context, line.data);
    }
}
