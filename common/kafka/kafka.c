#include "common/kafka/kafka.h"

#include "common/base/clock.h"
#include "common/kafka/token.h"
#include "common/kafka/token_refresher.h"

#include <inttypes.h>
#include <sys/param.h>

enum {
    RECORD_OVERHEAD_BYTES = 16384, /* a job's key and headers are not part of its size */
    QUOTED_TOKEN_BYTES = 32, /* librdkafka cuts a broker's long message, so only a token's start may show */
    FIRST_WITH_SCRAM_FOR_KAFKA_4 = 0x02060100,
};

DEFINE_CLEANUP(rd_kafka_t *, rd_kafka_destroy)

static const struct kafka_property shared_properties[] = {
    {"client.id", "sandq"},
    {"socket.nagle.disable", "true"},
    {"socket.keepalive.enable", "true"},
    {"reconnect.backoff.max.ms", "1000"},
    {"allow.auto.create.topics", "false"},
    /* How long a topic may be missing before writing to it fails, which is how a bad reply_to shows. */
    {"topic.metadata.propagation.max.ms", "3000"},
    {"topic.metadata.refresh.interval.ms", "30000"},
    {NULL, NULL},
};

static const struct kafka_property producer_properties[] = {
    {"enable.idempotence", "true"},         {"partitioner", "murmur2_random"}, {"linger.ms", "0"},
    {"sticky.partitioning.linger.ms", "0"}, {"message.timeout.ms", "0"},       {NULL, NULL},
};

static const struct kafka_property consumer_properties[] = {
    {"enable.auto.commit", "false"},
    {"enable.auto.offset.store", "false"},
    {"auto.offset.reset", "earliest"},
    /* A partition that has room again waits for the fetch in flight. */
    {"fetch.wait.max.ms", "100"},
    {"fetch.error.backoff.ms", "100"},
    {NULL, NULL},
};

int kafka_conf_set(rd_kafka_conf_t *conf, const char *name, const char *value, struct error *error)
{
    char reason[256];
    if (rd_kafka_conf_set(conf, name, value, reason, sizeof reason) != RD_KAFKA_CONF_OK)
        return error_set(error, EINVAL, "Kafka's %s: %s", name, reason);
    return 0;
}

int kafka_conf_set_number(rd_kafka_conf_t *conf, const char *name, int64_t value, struct error *error)
{
    char text[24];
    snprintf(text, sizeof text, "%" PRId64, value);
    return kafka_conf_set(conf, name, text, error);
}

int kafka_conf_set_all(rd_kafka_conf_t *conf, const struct kafka_property *properties, struct error *error)
{
    for (; properties->name; properties++)
        if (properties->value && kafka_conf_set(conf, properties->name, properties->value, error) < 0)
            return -error->number;
    return 0;
}

static void discard_log(UNUSED const rd_kafka_t *kafka, UNUSED int level, UNUSED const char *facility,
                        UNUSED const char *message)
{
}

int kafka_conf_new(const struct settings *settings, rd_kafka_type_t type, rd_kafka_conf_t **conf,
                   struct error *error)
{
    CLEANUP(rd_kafka_conf_destroy_at) rd_kafka_conf_t *made = rd_kafka_conf_new();
    if (kafka_conf_set_all(made, shared_properties, error) < 0 ||
        kafka_conf_set_all(made, type == RD_KAFKA_PRODUCER ? producer_properties : consumer_properties,
                           error) < 0 ||
        kafka_conf_set(made, "bootstrap.servers", settings->kafka, error) < 0 ||
        kafka_conf_set_number(made, "message.max.bytes", settings->max_record_bytes + RECORD_OVERHEAD_BYTES,
                              error) < 0)
        return -error->number;

    /* From librdkafka 2.2 on, a full prefetch queue rests for a second. Older ones lack the property. */
    struct error ignored;
    if (type == RD_KAFKA_CONSUMER)
        kafka_conf_set(made, "fetch.queue.backoff.ms", "10", &ignored);

    rd_kafka_conf_set_log_cb(made, discard_log);
    *conf = TAKE_PTR(made);
    return 0;
}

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

/* librdkafka's own error would give neither the file's name nor the reason. */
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

/* The value that the operator gave the property last, or NULL. */
static const char *property_value(const struct settings *settings, const char *name)
{
    for (size_t i = settings->kafka_property.count; i-- > 0;) {
        const char *pair = settings->kafka_property.items[i];
        if (text_starts_with(pair, name) && pair[strlen(name)] == '=')
            return pair + strlen(name) + 1;
    }
    return NULL;
}

static bool conf_has(const rd_kafka_conf_t *conf, const char *name, const char *start)
{
    char value[32];
    size_t size = sizeof value;
    return rd_kafka_conf_get(conf, name, value, &size) == RD_KAFKA_CONF_OK && text_starts_with(value, start);
}

/* This looks at `conf`, because a property may have overridden a setting. */
static int check_token_source(const struct settings *settings, const rd_kafka_conf_t *conf,
                              struct error *error)
{
    bool has_sasl = conf_has(conf, "security.protocol", "sasl");
    bool has_mechanism = conf_has(conf, "sasl.mechanisms", "OAUTHBEARER");
    bool has_other_source = conf_has(conf, "sasl.oauthbearer.method", "oidc") ||
                            conf_has(conf, "enable.sasl.oauthbearer.unsecure.jwt", "true");
    if (!settings->kafka_token_file)
        return has_sasl && has_mechanism && !has_other_source &&
                       !property_value(settings, "plugin.library.paths")
                   ? error_set(error, EINVAL, "the mechanism OAUTHBEARER needs kafka-token-file")
                   : 0;
    const char *fault = NULL;
    if (!has_sasl)
        fault = "needs the kafka-protocol sasl_ssl or sasl_plaintext";
    else if (!has_mechanism)
        fault = "needs the kafka-mechanism OAUTHBEARER";
    else if (settings->kafka_user || settings->kafka_password)
        fault = "cannot be used with kafka-user or kafka-password";
    else if (has_other_source)
        fault = "cannot be used with a kafka-property that gets tokens in another way";
    return fault ? error_set(error, EINVAL, "kafka-token-file %s", fault) : 0;
}

/* No error quotes a value, which may be a secret. */
static int apply_security(const struct settings *settings, rd_kafka_conf_t *conf, struct error *error)
{
    static const char *const protocols[] = {[KAFKA_PLAINTEXT] = "plaintext",
                                            [KAFKA_SSL] = "ssl",
                                            [KAFKA_SASL_PLAINTEXT] = "sasl_plaintext",
                                            [KAFKA_SASL_SSL] = "sasl_ssl"};
    int protocol = settings->kafka_protocol;
    bool has_sasl = protocol == KAFKA_SASL_PLAINTEXT || protocol == KAFKA_SASL_SSL;
    bool has_tls = protocol == KAFKA_SSL || protocol == KAFKA_SASL_SSL;
    bool has_unused_certificate = !has_tls && (settings->kafka_ca || settings->kafka_cert);
    if (has_unused_certificate || (!has_sasl && (settings->kafka_user || settings->kafka_password)))
        return error_set(error, EINVAL, "kafka-protocol is %s, so the %s that is set would not be used",
                         protocols[protocol], has_unused_certificate ? "certificate" : "user or password");
    if (check_tls_files(settings, error) < 0)
        return -error->number;

    const struct kafka_property chosen[] = {
        {"security.protocol", protocols[protocol]},
        {"sasl.mechanism", has_sasl ? settings->kafka_mechanism : NULL},
        {"sasl.username", settings->kafka_user},
        {"sasl.password", settings->kafka_password},
        {"ssl.ca.location", settings->kafka_ca},
        {"ssl.certificate.location", settings->kafka_cert},
        {"ssl.key.location", settings->kafka_key},
        {NULL, NULL},
    };
    if (kafka_conf_set_all(conf, chosen, error) < 0)
        return -error->number;
    for (size_t i = 0; i < settings->kafka_property.count; i++) {
        /* The token's refresher applies this one, which a librdkafka without OIDC would refuse. */
        const char *pair = settings->kafka_property.items[i];
        bool is_ours = settings->kafka_token_file && text_starts_with(pair, EXTENSIONS_PROPERTY "=");
        if (!is_ours && set_property(conf, pair, error) < 0)
            return -error->number;
    }
    return check_token_source(settings, conf, error);
}

int kafka_open(const struct settings *settings, rd_kafka_type_t type, rd_kafka_conf_t *conf,
               rd_kafka_t **kafka, struct error *error)
{
    CLEANUP(token_refresher_free_at) struct token_refresher *refresher = NULL;
    const char *token_file = settings->kafka_token_file;
    if (apply_security(settings, conf, error) < 0 ||
        (token_file && token_refresher_new(token_file, property_value(settings, EXTENSIONS_PROPERTY), conf,
                                           &refresher, error) < 0)) {
        rd_kafka_conf_destroy(conf);
        return -error->number;
    }
    char reason[256];
    rd_kafka_t *opened = rd_kafka_new(type, conf, reason, sizeof reason);
    if (!opened) {
        rd_kafka_conf_destroy(conf);
        return error_set(error, EINVAL, "cannot start a Kafka client: %s", reason);
    }
    if (refresher && token_refresher_start(&refresher, opened, error) < 0) {
        rd_kafka_destroy(opened);
        return -error->number;
    }
    *kafka = opened;
    return 0;
}

void kafka_queue_notify(rd_kafka_queue_t *queue, int event_fd)
{
    const uint64_t one = 1;
    rd_kafka_queue_io_event_enable(queue, event_fd, &one, sizeof one);
}

/* TLS 1.3 refuses a client's certificate after the handshake, so the refusal shows as a failed read. */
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

int kafka_unreachable(const struct settings *settings, rd_kafka_resp_err_t code, struct error *error)
{
    return error_set(error, EHOSTUNREACH, "cannot reach Kafka at %s: %s", settings->kafka,
                     code == RD_KAFKA_RESP_ERR__TRANSPORT ? "no connection" : rd_kafka_err2str(code));
}

static int read_token(const struct settings *settings, struct buffer *token, struct error *error)
{
    if (token_read(token, settings->kafka_token_file, error) == 0)
        return 0;
    error->number = EACCES;
    return error_wrap(error, "cannot log in to Kafka at %s", settings->kafka);
}

/* A broker's own reason is often just "invalid_token". */
static int describe_token_refusal(const struct settings *settings, struct slice reason, struct error *error)
{
    AUTO_BUFFER struct buffer token = {0};
    if (read_token(settings, &token, error) < 0)
        return -error->number;
    struct token_claims claims = token_claims_of(buffer_slice(&token));
    if (claims.expires_ms && claims.expires_ms <= clock_wall_ms()) {
        char time[TIMESTAMP_SIZE];
        timestamp_format(claims.expires_ms, time);
        return error_set(error, EACCES, "cannot log in to Kafka at %s: the token in %s expired at %s",
                         settings->kafka, settings->kafka_token_file, time);
    }
    if (memmem(reason.data, reason.size, token.data, MIN(token.size, QUOTED_TOKEN_BYTES)))
        reason = slice_of("its reason quotes the token");
    return error_set(error, EACCES, "cannot log in to Kafka at %s: it refuses the token in %s: %.*s",
                     settings->kafka, settings->kafka_token_file, (int)reason.size, reason.data);
}

/* librdkafka's text starts with the broker's name, and ends with a time that differs at each try. */
int kafka_describe_refusal(const struct settings *settings, rd_kafka_resp_err_t code, const char *text,
                           struct error *error)
{
    const char *after_name = strstr(text, ": ");
    text = after_name ? after_name + strlen(": ") : text;
    const char *end = strstr(text, " (after ");
    const struct slice reason = {text, end ? (size_t)(end - text) : strlen(text)};
    if (settings->kafka_token_file && code == RD_KAFKA_RESP_ERR__AUTHENTICATION)
        return describe_token_refusal(settings, reason, error);
    return error_set(error, EACCES, "cannot %s Kafka at %s: %.*s%s",
                     code == RD_KAFKA_RESP_ERR__AUTHENTICATION ? "log in to" : "set up TLS with",
                     settings->kafka, (int)reason.size, reason.data, hint_for(settings, code));
}

int kafka_security_check(const struct settings *settings, int timeout_ms, struct error *error)
{
    if (settings->kafka_protocol == KAFKA_PLAINTEXT && settings->kafka_property.count == 0)
        return 0;
    rd_kafka_conf_t *conf = NULL;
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
    if (is_refused)
        return kafka_describe_refusal(settings, rd_kafka_event_error(event),
                                      rd_kafka_event_error_string(event), error);
    /* A handle without a token does not connect, and so has no error. */
    AUTO_BUFFER struct buffer token = {0};
    return settings->kafka_token_file ? read_token(settings, &token, error) : 0;
}
