/*
 * Publishes the results that no worker will: those of jobs that were rejected, cancelled, expired or lost,
 * outcomes that a dead member had recorded, and queries about the cluster. It also publishes session.lost for
 * a dead worker's sessions.
 */
#pragma once

#include "dispatcher/status/durability.h"

/* Start with {.member, .durability}. */
struct responder {
    struct cluster_member *member;
    const struct durability *durability;
    size_t calls_under_way;
    bool taking, take_again;
};

/* Takes the jobs that wait in Redis for a dispatcher. */
void responder_take_jobs(struct responder *responder);
