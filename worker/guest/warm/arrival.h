/* Turns a fork of the template into what a subprocess's first process is just before its exec. */
#pragma once

#include "common/base/slice.h"
#include "worker/guest/channel/template_socket.h"

#include <stdbool.h>

struct arrival {
    struct warm_order order;
    struct slice arguments; /* within the order */
};

/* Waits for the agent's order. Exits if none comes, or if any step fails. The line stays open. */
void arrival_settle(struct arrival *arrival, int line);

/* Tells the agent that the job's code is about to run. False if the agent has stopped waiting for that. */
bool arrival_commit(void);
