/* Docker and Podman, over the Engine API. */
#pragma once

#include "worker/runtime/driver/driver.h"

extern const struct runtime_driver engine_driver;
