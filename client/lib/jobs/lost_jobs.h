/* The client's side of transport/loss_check.h. A lost job gets the result `record_deleted`. */
#pragma once

#include "client/lib/jobs/pending_job.h"

/* Keeps the job's fields that a `record_deleted` result would repeat. */
int lost_jobs_keep_fields(struct pending_job *pending, const struct outgoing_job *job, struct error *error);

/* These are callbacks of the transport's listener. */
int64_t lost_jobs_oldest_sent_ms(struct transport_listener *listener);
bool lost_jobs_select(struct transport_listener *listener, struct waiting_jobs *waiting);
bool lost_jobs_lack_results(struct transport_listener *listener, const json_t *job_offsets);
bool lost_jobs_exist(struct transport_listener *listener, const json_t *job_offsets);
int lost_jobs_end(struct transport_listener *listener, const json_t *job_offsets);
