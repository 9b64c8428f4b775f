/* The operator's limits on each tenant's running jobs and sessions. Pure. */
#pragma once

#include "common/base/buffer.h"
#include "common/config/settings.h"

/*
 * Appends them as the Redis scripts read them: " jobs:TENANT=N" or " sessions:TENANT=N" for each, where the
 * tenant is percent-encoded, or * for all that are not named. Fails for one that is malformed.
 */
int quotas_append(const struct settings *settings, struct buffer *text, struct error *error);
