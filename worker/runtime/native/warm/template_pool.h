/*
 * The template supervisor's loop. The helper sends it one end of each template socket. A fork request on a
 * socket that has no template starts one, if the bounds on their number and memory leave room.
 */
#pragma once

#include "common/config/settings.h"

#define PYTHON_STAYS_COLD "Python jobs will start cold: "

/* Returns once the helper has closed its end of `helper_fd`. */
void template_pool_run(int helper_fd, const struct settings *settings);
