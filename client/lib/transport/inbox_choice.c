#include "client/lib/transport/inbox_choice.h"

#include "client/lib/kafka/sync_kafka.h"
#include "common/base/clock.h"
#include "common/kafka/admin.h"

#include <openssl/rand.h>
#include <sys/param.h>

enum {
    /* With more candidates, clients that start together would all take the same few unused inboxes. */
    CANDIDATES = 8,
    LATELY_MS = 60000,
    LOOKUP_MS = 1000,
};

/* Any inbox works, so a lookup that fails only leaves the choice to chance. */
static int32_t choose_among(rd_kafka_t *handle, const char *topic, int count)
{
    AUTO_PARTITIONS partition_list *candidates = rd_kafka_topic_partition_list_new(CANDIDATES);
    uint16_t random[CANDIDATES] = {0};
    RAND_bytes((unsigned char *)random, sizeof random);
    int32_t order[CANDIDATES];
    for (int i = 0; i < CANDIDATES; i++) {
        order[i] = random[i] % count;
        if (!rd_kafka_topic_partition_list_find(candidates, topic, order[i]))
            rd_kafka_topic_partition_list_add(candidates, topic, order[i]);
    }
    if (request_offsets(handle, candidates, MAX(clock_wall_ms() - LATELY_MS, 0), LOOKUP_MS))
        return order[0];
    for (int i = 0; i < CANDIDATES; i++)
        if (rd_kafka_topic_partition_list_find(candidates, topic, order[i])->offset < 0)
            return order[i];
    return order[0];
}

rd_kafka_resp_err_t inbox_choose(rd_kafka_t *handle, const char *topic, int timeout_ms, int32_t *partition)
{
    CLEANUP(rd_kafka_topic_destroy_at) rd_kafka_topic_t *inboxes = rd_kafka_topic_new(handle, topic, NULL);
    if (!inboxes)
        return rd_kafka_last_error();
    int count = 0;
    rd_kafka_resp_err_t ignored;
    rd_kafka_resp_err_t failure = request_partition_count(handle, inboxes, timeout_ms, &count, &ignored);
    *partition = count > 0 ? choose_among(handle, topic, MIN(count, MAX_INBOXES)) : NO_INBOX;
    return failure;
}
