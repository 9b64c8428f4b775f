#include "worker/ops/steps.h"

step_fn *const endpoint_open_handler[] = {NULL};
step_fn *const endpoint_close_handler[] = {NULL};
