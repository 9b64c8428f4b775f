/*
 * Tracks this worker's containers from before they are created until they are removed. Any other container
 * with the worker's labels is thus a leftover.
 */
#pragma once

#include "common/base/digest.h"
#include "common/base/map.h"
#include "common/config/settings.h"
#include "worker/runtime/engine/api/api.h"

#define LABEL_WORKER "sandq.worker"

struct container_tracker {
    struct event_base *base;
    struct api *api;
    json_t *labels;
    char token[TOKEN_TEXT_SIZE];
    uint64_t last_number;
    struct map by_name;
    struct api_call *listing;
    bool needs_sweep; /* the engine may hold a container that is not tracked */
};

struct tracked_container;

int tracker_open(struct container_tracker *tracker, struct event_base *base, struct api *api,
                 const struct settings *settings, struct error *error);

/* Gives up on whatever is still being removed. */
void tracker_close(struct container_tracker *tracker);

/* Starts removing the leftovers. */
void tracker_sweep(struct container_tracker *tracker);

bool tracker_is_empty(const struct container_tracker *tracker);

/* Whether a container that this worker made may still be in the engine. */
bool tracker_may_have_leftovers(const struct container_tracker *tracker);

/* Tracks a new name, whose container is yet to be created. */
struct tracked_container *tracked_new(struct container_tracker *tracker);

const char *tracked_name(const struct tracked_container *tracked);

/* Adds the labels to `config`, and creates the container. */
void tracked_create(struct tracked_container *tracked, json_t *config, reply_fn *created, void *context);

/* Removes the container in the background. `created` is no longer called. Accepts NULL. */
void tracked_release(struct tracked_container *tracked);
