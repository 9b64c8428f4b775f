#include "worker/ops/steps.h"

step_fn *const file_write_handler[] = {NULL};
step_fn *const file_read_handler[] = {NULL};
step_fn *const file_stat_handler[] = {NULL};
step_fn *const file_list_handler[] = {NULL};
step_fn *const file_mkdir_handler[] = {NULL};
step_fn *const file_chmod_handler[] = {NULL};
step_fn *const file_remove_handler[] = {NULL};
step_fn *const file_resolve_handler[] = {NULL};
step_fn *const file_link_handler[] = {NULL};
step_fn *const file_move_handler[] = {NULL};
