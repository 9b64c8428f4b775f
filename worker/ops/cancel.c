#include "worker/ops/steps.h"

step_fn *const cancel_handler[] = {NULL};
