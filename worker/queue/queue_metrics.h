/* A worker's /metrics. */
#pragma once

#include "worker/queue/queue_sessions.h"

/* Does nothing without --http. */
void queue_serve_metrics(struct queue_front *front);
