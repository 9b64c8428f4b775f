/* Keeps a record of each batch that a client sends, written before the jobs that it covers. */
#pragma once

#include "client/lib/batches/batch_state.h"

void recording_destroy(struct batch_recording *recording);

/* Finds or starts a batch. -ENOTSUP ends the recording, and -ESTALE means that another client sends it. */
int recording_batch(struct batch_recording *recording, struct batch_name name, struct recorded_batch **batch,
                    struct error *error);

/* Makes the stored record cover a job that is about to be sent. Fails as recording_batch() does. */
int recording_cover(struct batch_recording *recording, struct recorded_batch *batch,
                    const struct outgoing_job *job, struct error *error);

/* Kafka has taken one of the batch's jobs. */
void recording_note_taken(struct batch_recording *recording, struct recorded_batch *batch,
                          struct job_position position);

/* Stores the position of a batch's first job, by which a resuming client notices a re-created topic. */
void recording_write_first_job(struct batch_recording *recording);

/* Writes each batch's size. No job may be in flight. -ESTALE if another client has taken a batch over. */
int recording_end(struct batch_recording *recording, struct error *error);
