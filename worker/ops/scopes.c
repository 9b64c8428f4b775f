#include "worker/ops/steps.h"

step_fn *const file_import_handler[] = {NULL};
step_fn *const file_export_handler[] = {NULL};
