/*
 * The flags that describe a sandbox. The user of --local is its worker's operator too, so each of these also
 * tells that worker to allow what the job asks for.
 */
#pragma once

#include "client/cli/options.h"

option_function choose_network, allow_host, add_volume, add_gpu, add_label;
