/* Whatever a runtime leaves for the agent to set up, before the first frame. */
#pragma once

#include "worker/guest/channel/channel.h"

/* False if the sandbox cannot be used; the reason is then queued on the channel. */
bool setup_sandbox(char **argv, struct channel *channel);
