#include "common/kafka/security.h"

#include "common/base/buffer.h"

enum {
    FIRST_WITH_SCRAM_FOR_KAFKA_4 = 0x02060100,
};

DEFINE_CLEANUP(rd_kafka_t *, rd_kafka_destroy)

static int set_property(rd_kafka_conf_t *conf, const char *pair, struct error *error)
{
    char name[128], reason[256];
    size_t size = strcspn(pair, "=");
    if (pair[size] != '=')
        return error_set(error, EINVAL, "kafka-property takes NAME=VALUE; write a comma in a value as \\,");
    snprintf(name, sizeof name, "%.*s", (int)size, pair);
    rd_kafka_conf_res_t result = rd_kafka_conf_set(conf, name, pair + size + 1, reason, sizeof reason);
    if (result == RD_KAFKA_CONF_OK)
        return 0;
    return error_set(error, EINVAL, "kafka-property: librdkafka %s %s %s", rd_kafka_version_str(),
                     result == RD_KAFKA_CONF_UNKNOWN ? "has no property" : "does not take that value for",
                     name);
}

int kafka_security_apply(const struct settings *settings, rd_kafka_conf_t *conf, struct error *error)
{
    static const char *const protocols[] = {[KAFKA_PLAINTEXT] = "plaintext",
                                            [KAFKA_SSL] = "ssl",
                                            [KAFKA_SASL_PLAINTEXT] = "sasl_plaintext",
                                            [KAFKA_SASL_SSL] = "sasl_ssl"};
    int protocol = settings->kafka_protocol;
    bool has_sasl = protocol == KAFKA_SASL_PLAINTEXT || protocol == KAFKA_SASL_SSL;
    bool has_tls = protocol == KAFKA_SSL || protocol == KAFKA_SASL_SSL;
    if ((!has_sasl && (settings->kafka_user || settings->kafka_password)) ||
        (!has_tls && (settings->kafka_ca || settings->kafka_cert)))
        return error_set(error, EINVAL, "kafka-protocol is %s, so the %s that is set would not be used",
                         protocols[protocol],
                         !has_tls && (settings->kafka_ca || settings->kafka_cert) ? "certificate"
                                                                                  : "user or password");

    const char *const chosen[][2] = {
        {"security.protocol", protocols[protocol]},
        {"sasl.mechanism", has_sasl ? settings->kafka_mechanism : NULL},
        {"sasl.username", settings->kafka_user},
        {"sasl.password", settings->kafka_password},
        {"ssl.ca.location", settings->kafka_ca},
        {"ssl.certificate.location", settings->kafka_cert},
        {"ssl.key.location", settings->kafka_key},
    };
    for (size_t i = 0; i < LENGTH_OF(chosen); i++)
        if (chosen[i][1] && kafka_conf_set(conf, chosen[i][0], chosen[i][1], error) < 0)
            return -error->number;
    for (size_t i = 0; i < settings->kafka_property.count; i++)
        if (set_property(conf, settings->kafka_property.items[i], error) < 0)
            return -error->number;
    return 0;
}

/* librdkafka's text starts with the broker's name, and ends with a time that differs at each try. */
static int describe_refusal(const struct settings *settings, rd_kafka_event_t *event, struct error *error)
{
    const char *text = rd_kafka_event_error_string(event), *after_name = strstr(text, ": ");
    text = after_name ? after_name + strlen(": ") : text;
    const char *end = strstr(text, " (after ");
    bool is_about_sasl = rd_kafka_event_error(event) == RD_KAFKA_RESP_ERR__AUTHENTICATION;
    bool is_too_old = is_about_sasl && strncmp(settings->kafka_mechanism, "SCRAM", strlen("SCRAM")) == 0 &&
                      rd_kafka_version() < FIRST_WITH_SCRAM_FOR_KAFKA_4;
    return error_set(
        error, EACCES, "cannot %s Kafka at %s: %.*s%s", is_about_sasl ? "log in to" : "set up TLS with",
        settings->kafka, (int)(end ? (size_t)(end - text) : strlen(text)), text,
        is_too_old ? " (SCRAM with Kafka 4 needs librdkafka 2.6.1, and this is an older one)" : "");
}

int kafka_security_check(const struct settings *settings, int timeout_ms, struct error *error)
{
    if (settings->kafka_protocol == KAFKA_PLAINTEXT && settings->kafka_property.count == 0)
        return 0;
    rd_kafka_conf_t *conf;
    CLEANUP(rd_kafka_destroy_at) rd_kafka_t *kafka = NULL;
    if (kafka_conf_new(settings, RD_KAFKA_PRODUCER, &conf, error) < 0)
        return -error->number;
    rd_kafka_conf_set_events(conf, RD_KAFKA_EVENT_ERROR);
    if (kafka_open(settings, RD_KAFKA_PRODUCER, conf, &kafka, error) < 0)
        return -error->number;

    /* An idempotent producer connects at once, to get its id. */
    CLEANUP(rd_kafka_queue_destroy_at) rd_kafka_queue_t *queue = rd_kafka_queue_get_main(kafka);
    CLEANUP(rd_kafka_event_destroy_at) rd_kafka_event_t *event = rd_kafka_queue_poll(queue, timeout_ms);
    return event && kafka_is_refusal(rd_kafka_event_error(event)) ? describe_refusal(settings, event, error)
                                                                  : 0;
}
