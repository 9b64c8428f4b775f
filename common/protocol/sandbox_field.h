/* A valid job's `sandbox` field in one canonical form, so that two can be compared. */
#pragma once

#include "common/protocol/job.h"

#define ALL_GPUS "all"

/* Its labels as sorted words: KEY=VALUE for the members of an object. Never NULL but for want of memory. */
json_t *sandbox_field_labels(const json_t *sandbox);

/* Its GPUs as sorted, distinct names; just ALL_GPUS if that is among them. */
json_t *sandbox_field_gpus(const json_t *sandbox);

/* "none", "allow" or "full". */
const char *sandbox_field_network_kind(const json_t *sandbox);
