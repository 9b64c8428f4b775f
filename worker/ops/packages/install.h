/* install, and the `packages` of a run. */
#pragma once

#include "worker/executor/task.h"

/* Installs the job's `packages`, if it has any. Where that fails, the result is the installer's. */
step_fn step_install_packages;
