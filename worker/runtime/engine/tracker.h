/*
 * The containers that this worker answers for. Each is claimed from before it is created until after it is
 * removed, so whatever else bears the worker's labels is a leftover.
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
    bool needs_sweep; /* something may be there that nobody claims */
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

/* A name for a container, not yet created. */
struct tracked_container *tracked_new(struct container_tracker *tracker);

const char *tracked_name(const struct tracked_container *tracked);

/* Adds the labels to `config`. */
void tracked_create(struct tracked_container *tracked, json_t *config, reply_fn *created, void *context);

/* Removes the container in the background; `created` is not called any more. Accepts NULL. */
void tracked_release(struct tracked_container *tracked);
