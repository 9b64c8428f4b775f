/* Turns a fork of the template into what a subprocess's first process is just before its exec. */
#pragma once

#include "common/base/slice.h"
#include "worker/guest/channel/template_socket.h"

#include <stdbool.h>

struct warm_job {
    struct warm_job_spec spec;
    struct slice arguments; /* within the order */
};

/* Waits for the agent's order. Exits if none comes, or if any step fails. The line stays open. */
void warm_job_set_up(struct warm_job *job, int reply_fd);

/* Tells the agent that the job's code is about to run. False if the agent has stopped waiting for that. */
bool warm_job_commit(void);
