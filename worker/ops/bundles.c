#include "worker/ops/steps.h"

step_fn *const mount_add_handler[] = {NULL};
step_fn *const mount_remove_handler[] = {NULL};
