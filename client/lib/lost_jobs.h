/* The tickets' side of loss_check.h. A lost job gets the result `record_deleted`. */
#pragma once

#include "client/lib/ticket.h"

/* Keeps the fields of the job that such a result repeats. */
int lost_jobs_keep_outline(struct ticket *ticket, const struct outgoing *job, struct error *error);

/* The listener's functions of the same names. */
bool lost_jobs_mark_waiting(struct listener *listener, struct waiting_jobs *waiting);
bool lost_jobs_lack_results(struct listener *listener, const json_t *job_offsets);
int lost_jobs_end(struct listener *listener, const json_t *job_offsets);
