/* Adds to an image what an engine would as it starts a container: the host's name, and here also the user. */
#pragma once

#include "common/base/error.h"

int furnish_image(int root, struct error *error);
