/* Counts and logs the records that Kafka's retention has deleted before they were admitted. */
#pragma once

#include "dispatcher/partition/state.h"

/* The stream's next entry is at `offset`, past its position. */
void deleted_records_note_gap(struct partition *partition, const struct record_stream *stream,
                              int64_t offset);

/* Call it after each pass. */
void deleted_records_count_rest(struct partition *partition);
