#include "worker/guest/agent/processes/descriptors.h"

#include "common/linux/descriptor_count.h"

enum {
    AMPLE_LIMIT = 1024, /* all the processes and connections that a sandbox may have take fewer */
};

bool descriptors_have_room(enum descriptor_reserve reserve)
{
    return descriptor_limit() >= AMPLE_LIMIT || descriptor_count_free(reserve) == reserve;
}
