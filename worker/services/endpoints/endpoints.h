/* The worker's listener for endpoints, and the endpoints that its sessions have open. */
#pragma once

#include "common/config/settings.h"
#include "common/protocol/problem.h"

#include "worker/services/endpoints/state.h"

/* Leaves `endpoints` NULL where the operator has not asked for any. */
int endpoints_open(struct event_base *base, const struct settings *settings, struct endpoints **endpoints,
                   struct error *error);

/* After the sessions have ended. Accepts NULL. */
void endpoints_close(struct endpoints *endpoints);

/* False, with the problem, for NULL. */
bool endpoints_check_served(const struct endpoints *endpoints, struct problem *problem);

/* Gives the URL of the sandbox's port, which is the same until that is closed; or NULL, with the problem. */
json_t *endpoint_open(struct endpoint_set *set, uint16_t port, struct problem *problem);

/* Cuts its connections. False if it was not open. */
bool endpoint_close(struct endpoint_set *set, uint16_t port);

/* Closes them all. */
void endpoint_set_release(struct endpoint_set *set);
