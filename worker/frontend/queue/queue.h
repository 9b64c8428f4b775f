/* The front end that takes jobs from Redis and publishes their results to Kafka. */
#pragma once

#include "worker/executor/executor.h"

/* Runs the loop until a signal has stopped the worker. */
int queue_frontend_run(struct event_base *base, const struct settings *settings, struct executor *executor,
                       struct error *error);
