/* Tells the worker what the whole sandbox uses, where the worker cannot read that from cgroups of its own. */
#pragma once

#include "worker/guest/channel/channel.h"
#include "worker/guest/channel/messages.h"

/* Zeroed reports nothing. */
struct usage_reporter {
    bool is_on, is_awake;
    int64_t due_us, interval_us;
    int64_t first_cpu_us; /* what the container's start had used */
    int64_t last_cpu_us;  /* at the last sample */
    int64_t sent_at_us;
    struct sandbox_usage sent;
};

/* Call it before each subprocess with SUBPROCESS_WANTS_REPORTS starts. */
void usage_reporter_wake(struct usage_reporter *reporter);

/* When usage_reporter_check() is due. */
int64_t usage_reporter_due_us(const struct usage_reporter *reporter);

/* Sends what has changed, if that is due. Once nothing is running, it reports one last time and rests. */
void usage_reporter_check(struct usage_reporter *reporter, struct channel *channel, bool is_running);
