#include "worker/network/network.h"

int network_open(UNUSED struct event_base *base, UNUSED const struct settings *settings,
                 struct network **network, UNUSED struct error *error)
{
    *network = NULL;
    return 0;
}

void network_close(UNUSED struct network *network)
{
}

bool network_permits(UNUSED const struct network *network, UNUSED const json_t *wanted,
                     struct problem *problem)
{
    return problem_set(problem, PROBLEM_NOT_ALLOWED, "sandbox.network",
                       "this worker gives sandboxes no network");
}
