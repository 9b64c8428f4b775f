/*
 * A client prefers an inbox that has had no record lately. A client that only waits gets no record, so a
 * dispatcher that reads its job writes a notice to its inbox: an empty record without headers. The notice
 * also shows that client that the daemons can write to its inbox.
 */
#pragma once

#include "common/member/broker.h"
#include "common/protocol/inbox.h"

struct inbox_notice {
    struct delivery delivery;
    bool is_under_way;
    double next_ms;
};

/* Set the first two fields, and zero the rest. The notices must outlive the broker. */
struct inbox_notices {
    struct broker *broker;
    const char *topic;

    struct inbox_notice of[MAX_INBOXES];
};

/* Writes a notice to the inbox that a job's header names, unless that inbox has just had one. */
void inbox_notices_note_job(struct inbox_notices *notices, struct slice correlation);
