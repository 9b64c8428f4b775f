/* A sandbox's hold on a box: the `struct container` of an engine. The functions are those of driver.h. */
#pragma once

#include "worker/runtime/driver/driver.h"
#include "worker/runtime/engine/box.h"

int tenancy_create(struct runtime *runtime, struct yard *yard, const struct sandbox_spec *spec,
                   struct container **container, struct error *error);
void tenancy_update(struct container *container, const struct limits *limits, container_updated_fn *updated,
                    void *context);
bool tenancy_reserve_input(struct container *container, int64_t bytes, container_updated_fn *updated,
                           void *context);
void tenancy_destroy(struct container *container);
