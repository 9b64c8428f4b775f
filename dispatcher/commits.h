/* A round of commits, which blocks and so runs on a thread. */
#pragma once

#include "dispatcher/partition.h"

/*
 * Reads the group's commit for each slip, and replaces it where another is wanted. Reading first is what
 * shows a deleted topic: Kafka drops its commits, and committing blindly would carry them to its successor.
 */
int commits_exchange(rd_kafka_t *consumer, struct commit_slip *slips, size_t count, struct error *error);
