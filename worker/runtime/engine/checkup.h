/* `sandq-worker doctor` for an engine. */
#pragma once

#include "worker/runtime/engine/box.h"

/* Makes a sandbox of `image` and prints what holds. True if that is everything. It runs the loop. */
bool checkup_run(struct yard *yard, const char *image, FILE *out);
