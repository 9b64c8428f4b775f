#include "worker/ops/steps.h"

step_fn *const process_start_handler[] = {NULL};
step_fn *const process_write_handler[] = {NULL};
step_fn *const process_read_handler[] = {NULL};
step_fn *const process_resize_handler[] = {NULL};
step_fn *const process_signal_handler[] = {NULL};
step_fn *const process_list_handler[] = {NULL};
