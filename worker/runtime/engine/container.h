/* An engine's `struct container`. It uses a spare or a new instance. See driver.h for these functions. */
#pragma once

#include "worker/runtime/engine/instance.h"

int engine_container_create(struct runtime *runtime, const struct sandbox_spec *spec,
                            struct container **container, struct error *error);
void engine_container_update(struct container *container, const struct limits *limits,
                             container_updated_fn *updated, void *context);
bool engine_container_reserve_input(struct container *container, int64_t bytes, container_updated_fn *updated,
                                    void *context);
void engine_container_destroy(struct container *container);
