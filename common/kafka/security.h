/* TLS, SASL and the operator's own properties. */
#pragma once

#include "common/kafka/kafka.h"

/* Whether librdkafka's error, with its text, is about a password or a certificate. */
bool kafka_is_refusal(rd_kafka_resp_err_t code, const char *text);

/* No error quotes a value, which may be a secret. */
int kafka_security_apply(const struct settings *settings, rd_kafka_conf_t *conf, struct error *error);

/*
 * To a call that waits for a broker, a refused handshake looks like no connection. This tries one with a
 * handle of its own, and returns -EACCES with the cause if that is refused, or else 0. It blocks.
 */
int kafka_security_check(const struct settings *settings, int timeout_ms, struct error *error);
