#include "common/protocol/topics.h"

#include <stdio.h>

void topic_names_init(struct topic_names *names, const char *namespace)
{
    static const char *const suffixes[TOPIC_COUNT] = {
        [TOPIC_JOBS] = "jobs",       [TOPIC_BULK] = "jobs.bulk", [TOPIC_CONTROL] = "control",
        [TOPIC_RESULTS] = "results", [TOPIC_EVENTS] = "events",
    };
    for (int i = 0; i < TOPIC_COUNT; i++)
        snprintf(names->of[i], TOPIC_NAME_SIZE, "%s.%s", namespace, suffixes[i]);
    /* The ACLs for the prefix NS.results cover this name, and the reply topics NS.results.* do not. */
    snprintf(names->inboxes, TOPIC_NAME_SIZE, "%s.results-inboxes", namespace);
}
