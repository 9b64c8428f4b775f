/* A session's desktop: a display, a window manager and noVNC. The steps skip languages that need none. */
#pragma once

#include "worker/executor/task.h"

/* Refuses a job whose desktop nobody could see, before a sandbox is made for it. */
step_fn step_check_desktop;

/* Starts the desktop unless it is running, and gives the result its `vnc_url`. */
step_fn step_start_desktop;
