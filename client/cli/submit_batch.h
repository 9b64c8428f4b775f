/* The part of `submit` that lets a batch outlive it: its label, its record, and what the user is told of
 * both. */
#pragma once

#include "client/cli/invocation.h"

/* Refuses flags that do not go together, and makes up a label where --no-wait needs one. */
int submit_batch_prepare(struct invocation *invocation, struct error *error);

int submit_batch_begin(const struct invocation *invocation, sandq_client *client, struct error *error);

/* As sandq_submit(), or sandq_send() with --no-wait. */
int submit_batch_send(const struct invocation *invocation, sandq_client *client, struct slice job, void *tag,
                      struct error *error);

/* After the last job. */
int submit_batch_end(const struct invocation *invocation, sandq_client *client, bool had_job,
                     struct error *error);

void submit_batch_summarize(const struct invocation *invocation, const sandq_client *client);
