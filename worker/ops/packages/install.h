/* install, and the `packages` of a run. */
#pragma once

#include "worker/executor/task.h"

/* Installs the job's `packages`, if it has any. If that fails, the job gets the installer's result. */
step_fn step_install_packages;
