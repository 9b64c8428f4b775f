/* The operator's limits on each tenant's running jobs and sessions. */
#pragma once

#include "common/base/buffer.h"
#include "common/config/settings.h"

/*
 * Appends each quota as the Redis scripts read it: " jobs:TENANT=N" or " sessions:TENANT=N". The tenant is
 * percent-encoded, or * for all that are not named. Fails for a malformed quota.
 */
int quotas_append(const struct settings *settings, struct buffer *text, struct error *error);
