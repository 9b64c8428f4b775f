/* The worker's listener for endpoints, and the endpoints that its sessions have open. */
#pragma once

#include "common/config/settings.h"
#include "common/protocol/problem.h"
#include "worker/services/endpoints/state.h"

/* Leaves `endpoints` NULL where the operator has not asked for any. */
int endpoints_open(struct event_base *base, const struct settings *settings, struct endpoints **endpoints,
                   struct error *error);

/* Call it after the sessions have ended. Accepts NULL. */
void endpoints_close(struct endpoints *endpoints);

/* False, with the problem, if `endpoints` is NULL. */
bool endpoints_check_served(const struct endpoints *endpoints, struct problem *problem);

/* Returns the URL of the sandbox's port, or NULL with the problem. It stays until the endpoint is closed. */
json_t *endpoint_open(struct endpoint_set *set, uint16_t port, struct problem *problem);

/* Also drops the endpoint's connections. False if it was not open. */
bool endpoint_close(struct endpoint_set *set, uint16_t port);

/* Closes every endpoint of the set. */
void endpoint_set_release(struct endpoint_set *set);
