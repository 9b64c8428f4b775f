/* A sandbox's hold on a box: the `struct container` of an engine. The functions are those of driver.h. */
#pragma once

#include "worker/runtime/engine/instance.h"

int engine_container_create(struct engine *engine, const struct sandbox_spec *spec,
                            struct container **container, struct error *error);
void engine_container_update(struct container *container, const struct limits *limits,
                             container_updated_fn *updated, void *context);
bool engine_container_reserve_input(struct container *container, int64_t bytes, container_updated_fn *updated,
                                    void *context);
void engine_container_destroy(struct container *container);
