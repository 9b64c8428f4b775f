/* Where tickets meet the recording of batches. Failures are described in the client's error. */
#pragma once

#include "client/lib/ticket.h"

/*
 * Before a job is sent. Returns 1 if an earlier client has sent it: then the ticket waits for that job's
 * result, which is put in `result` if it is here already. Otherwise it gives a recorded job its mark.
 */
int batching_admit(sandq_client *client, struct ticket *ticket, struct outgoing *job, struct buffer *result);

/* Once Kafka has taken the ticket's job, or will never have it. Only the first call counts. */
void batching_settle(sandq_client *client, struct ticket *ticket, bool taken);
