/* A valid job's `sandbox` field in one canonical form, so that two can be compared. */
#pragma once

#include "common/protocol/job.h"

#define ALL_GPUS "all"

/* The labels as sorted words, with KEY=VALUE for an object's members. NULL only if memory ran out. */
json_t *sandbox_field_labels(const json_t *sandbox);

/* The GPUs as sorted, distinct names, or only ALL_GPUS if that is among them. */
json_t *sandbox_field_gpus(const json_t *sandbox);

/* "none", "allow" or "full". */
const char *sandbox_field_network_kind(const json_t *sandbox);
