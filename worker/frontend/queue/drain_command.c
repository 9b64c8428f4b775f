#include "worker/frontend/queue/drain_command.h"

#include "common/redis/drain.h"

#include <inttypes.h>
#include <stdlib.h>

int drain_command(const struct settings *settings, const char *id)
{
    struct error error;
    int64_t sessions;
    if (drain_order(settings, id, &sessions, &error) < 0) {
        fprintf(stderr, "sandq-worker: %s\n", error.message);
        return EXIT_FAILURE;
    }
    if (sessions == 0)
        printf("%s takes nothing new, and stops once its running jobs are done\n", id);
    else
        printf("%s takes nothing new, and stops once its sessions (%" PRId64 ") have ended, or in %" PRId64
               " ms\n",
               id, sessions, settings->deadline_ms);
    return EXIT_SUCCESS;
}
