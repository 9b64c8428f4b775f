/* The native runtime: namespaces, cgroups and seccomp, with no daemon, as root or rootless. */
#pragma once

#include "worker/runtime/driver/driver.h"

extern const struct runtime_driver native_driver;
