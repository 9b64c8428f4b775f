#include "worker/agent/prepare.h"

bool prepare_sandbox(UNUSED char **arguments, UNUSED struct channel *channel)
{
    return true;
}
