/* A worker's /metrics. */
#pragma once

#include "worker/frontend/queue/sessions.h"

/* Does nothing without --http. */
void queue_serve_metrics(struct queue_front *front);
