#include "worker/ops/steps.h"

step_fn *const blob_put_handler[] = {NULL};
step_fn *const blob_get_handler[] = {NULL};
