/* A session's desktop: a display, a window manager and noVNC. Both steps pass over other languages. */
#pragma once

#include "worker/executor/task.h"

/* Before there is a sandbox: refuses a job whose desktop nobody could see. */
step_fn step_check_desktop;

/* Starts the desktop unless it is running, and gives the result its `vnc_url`. */
step_fn step_start_desktop;
