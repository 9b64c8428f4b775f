/*
 * Chooses what a partition reads next. The tail stream scans new records as they arrive. The backlog stream
 * serves its goals in turn, one fetch at a time.
 */
#pragma once

#include "dispatcher/partition/state.h"

void reader_fill_batch(struct partition *partition);

/* Forgets the flows, and goes back to `offset`. */
void reader_restart(struct partition *partition, int64_t offset);

/* Returns a stream that waits at a batch that it does not decompress, or NULL. */
struct record_stream *reader_find_blocked(struct partition *partition);

/* Call it once a second. It closes the backlog stream when that is idle or stuck. */
void reader_tend_backlog(struct partition *partition);
void reader_close_backlog(struct partition *partition);
