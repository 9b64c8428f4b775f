/* Tenants that the operator confines to one session. `keys` is the setting required-reuse-key. */
#pragma once

#include "common/config/settings.h"
#include "common/protocol/job.h"

int required_key_check_setting(const struct setting_list *keys, struct error *error);

/* The reuse_key that the job's tenant must use, or NULL. */
const char *required_key_of(const struct setting_list *keys, const struct job *job);

/* False, with the problem, for a valid job that would use any other sandbox. */
bool required_key_allows(const struct setting_list *keys, const struct job *job, struct problem *problem);
