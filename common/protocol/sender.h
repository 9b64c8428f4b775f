/*
 * Which sender of which batch a record comes from. The record's correlation header ends in ";batch=ID.EPOCH",
 * where ID is that of the batch's record, and EPOCH rises when a client takes the batch over. In each
 * partition, a job is void once a record with its ID and a higher epoch has come before it.
 */
#pragma once

#include "common/base/slice.h"

#include <stdint.h>

#define SENDER_MARK ";batch="

enum {
    BATCH_ID_SIZE = 65,
    MAX_EPOCH_DIGITS = 9,
    SENDER_TEXT_SIZE = BATCH_ID_SIZE + 1 + MAX_EPOCH_DIGITS,
};

struct sender {
    struct slice text; /* "ID.EPOCH" */
    struct slice batch_id;
    int64_t epoch;
};

bool batch_id_is_valid(struct slice id);

/* False for a header that names no sender. `sender` points into `correlation`, and is zeroed on failure. */
bool sender_parse(struct slice correlation, struct sender *sender);
