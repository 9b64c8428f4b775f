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

/* librdkafka would give neither the file's name nor the reason. */
static int check_tls_files(const struct settings *settings, struct error *error)
{
    const char *const files[][2] = {{"kafka-ca", settings->kafka_ca},
                                    {"kafka-cert", settings->kafka_cert},
                                    {"kafka-key", settings->kafka_key}};
    for (size_t i = 0; i < LENGTH_OF(files); i++)
        if (files[i][1] && access(files[i][1], R_OK) < 0)
            return error_set(error, EINVAL, "%s: cannot read %s: %s", files[i][0], files[i][1],
                             strerror(errno));
    return 0;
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
    if (check_tls_files(settings, error) < 0)
        return -error->number;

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

/* With TLS 1.3 a client's certificate is refused after the handshake, and so in a failure to read. */
bool kafka_is_refusal(rd_kafka_resp_err_t code, const char *text)
{
    return code == RD_KAFKA_RESP_ERR__AUTHENTICATION || code == RD_KAFKA_RESP_ERR__SSL ||
           (code == RD_KAFKA_RESP_ERR__TRANSPORT && text && strstr(text, "SSL alert number"));
}

static const char *hint_for(const struct settings *settings, rd_kafka_resp_err_t code)
{
    if (code == RD_KAFKA_RESP_ERR__TRANSPORT)
        return " (the broker may want a kafka-cert and kafka-key that it trusts)";
    bool is_scram = strncmp(settings->kafka_mechanism, "SCRAM", strlen("SCRAM")) == 0;
    if (code == RD_KAFKA_RESP_ERR__AUTHENTICATION && is_scram &&
        rd_kafka_version() < FIRST_WITH_SCRAM_FOR_KAFKA_4)
        return " (SCRAM with Kafka 4 needs librdkafka 2.6.1, and this is an older one)";
    return "";
}

/* librdkafka's text starts with the broker's name, and ends with a time that differs at each try. */
static int describe_refusal(const struct settings *settings, rd_kafka_event_t *event, struct error *error)
{
    const char *text = rd_kafka_event_error_string(event), *after_name = strstr(text, ": ");
    text = after_name ? after_name + strlen(": ") : text;
    const char *end = strstr(text, " (after ");
    rd_kafka_resp_err_t code = rd_kafka_event_error(event);
    return error_set(error, EACCES, "cannot %s Kafka at %s: %.*s%s",
                     code == RD_KAFKA_RESP_ERR__AUTHENTICATION ? "log in to" : "set up TLS with",
                     settings->kafka, (int)(end ? (size_t)(end - text) : strlen(text)), text,
                     hint_for(settings, code));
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
    bool is_refused =
        event && kafka_is_refusal(rd_kafka_event_error(event), rd_kafka_event_error_string(event));
    return is_refused ? describe_refusal(settings, event, error) : 0;
}
