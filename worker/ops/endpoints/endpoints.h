/* endpoint.open and endpoint.close. */
#pragma once

#include "worker/executor/session.h"
#include "worker/services/endpoints/endpoints.h"

/* The endpoints that the session has open. They close when it ends. */
struct endpoint_set *session_endpoints(struct session *session);
