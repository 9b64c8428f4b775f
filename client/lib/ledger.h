/* The jobs of a batch that an earlier client sent, found by their text or by their place in Kafka. */
#pragma once

#include "common/base/buffer.h"
#include "common/protocol/topics.h"

#include <stdint.h>

enum entry_flag {
    ENTRY_CLAIMED = 1 << 0, /* a job that is submitted now turned out to be this one */
    ENTRY_AWAITED = 1 << 1, /* `value` is the number of the ticket that waits for its result */
    ENTRY_SPOOLED = 1 << 2, /* its result came first, and `value` is where the spool has it */
};

struct entry {
    uint64_t digest;
    int64_t offset;
    uint64_t value;
    int32_t partition;
    uint8_t topic; /* an enum topic */
    uint8_t flags;
    uint16_t timestamp; /* its low bits, which tell it from an earlier topic's record at the same offset */
};

/* Zeroed is empty. Add every job, close it, and then look jobs up. */
struct ledger {
    struct entry *entries; /* once closed, by place */
    size_t count, capacity;
    uint32_t *by_digest;
    size_t claimed;
};

void ledger_release(struct ledger *ledger);

/* `place` has all of the entry but its digest. */
int ledger_add(struct ledger *ledger, struct slice job, struct entry place, struct error *error);
int ledger_close(struct ledger *ledger, struct error *error);

/*
 * Returns 1 with the first entry of this text that is not claimed yet, and claims it. So the copies of one
 * job pair up in order. White space between JSON's tokens does not count.
 */
int ledger_claim(struct ledger *ledger, struct slice job, struct entry **entry, struct error *error);

struct entry *ledger_find(const struct ledger *ledger, enum topic topic, int32_t partition, int64_t offset);
