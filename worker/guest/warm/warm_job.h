/* Turns a fork of the template into a job's first process, as that would be just before its exec. */
#pragma once

#include "common/base/slice.h"
#include "worker/guest/channel/template_socket.h"

struct warm_job {
    struct warm_job_spec spec;
    struct slice arguments; /* points into `spec` */
};

/* Waits for the job's spec, and applies it. Exits on any failure. The reply socket stays open. */
void warm_job_set_up(struct warm_job *job, int reply_fd);

/* Tells the agent that the job's code is about to run. False if the agent has stopped waiting for that. */
bool warm_job_commit(void);
