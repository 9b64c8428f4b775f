/* The front end with no servers: a job on each line of stdin, a result on each line of stdout. */
#pragma once

#include "worker/executor/executor.h"

/* Runs the loop until the input has ended and every job has its result, or nobody reads the results. */
int stdio_frontend_run(struct event_base *base, const struct settings *settings, struct executor *executor,
                       struct error *error);
