/*
 * A client cancels its own job by where the record is, since others may use the same id. That is known only
 * once Kafka has taken the record, and a cancel that went sooner would not cover it anyway.
 */
#pragma once

#include "client/lib/ticket.h"

/* Sends the cancels that can go by now. */
int cancel_send_due(sandq_client *client);

/* For a job that needs none any more. */
void cancel_forget(sandq_client *client, struct ticket *ticket);
