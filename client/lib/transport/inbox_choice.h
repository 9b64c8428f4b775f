/* Which inbox a client takes: if it can, one that nobody has used lately, so that it reads nobody else's
 * results. */
#pragma once

#include "common/kafka/kafka.h"
#include "common/protocol/inbox.h"

/* Gives NO_INBOX if the topic is missing or forbidden. Blocks, and fails only if Kafka does not answer. */
rd_kafka_resp_err_t inbox_choose(rd_kafka_t *handle, const char *topic, int timeout_ms, int32_t *partition);
