#include "worker/frontend/queue/claim_delay.h"

#include "common/base/clock.h"
#include "common/linux/kernel_file.h"

#include <fcntl.h>
#include <sys/param.h>
#include <sys/sysinfo.h>

enum {
    LEAST_RUNNING = 16,
    JOBS_AVERAGED = 32,
    MEASURE_MS = 250,
    IDLE_PERCENT = 5, /* with less idle time, the CPUs count as busy */
};

struct delay_bounds {
    int64_t fraction, longest_ms;
};

static const struct delay_bounds with_idle_cpus = {8, 50}, with_busy_cpus = {2, 150};

/* The file has the seconds since the boot, and how many of them all CPUs together have been idle. */
static void measure_cpus(struct cpu_load *load)
{
    double now_ms = clock_monotonic_ms(), passed_ms = now_ms - load->measured_at_ms;
    if (passed_ms < MEASURE_MS)
        return;
    AUTO_BUFFER struct buffer text = {0};
    struct error ignored;
    kernel_file_read(AT_FDCWD, "/proc/uptime", &text, &ignored);
    const char *blank = strchr(text.data, ' ');
    double idle_ms = blank ? 1000 * strtod(blank, NULL) : 0;
    bool is_busy = blank && idle_ms - load->idle_ms < passed_ms * get_nprocs() * IDLE_PERCENT / 100;
    *load = (struct cpu_load){now_ms, idle_ms, is_busy};
}

/* Returns NULL if the job must not wait. */
static const struct delay_bounds *bounds_for(struct claim_delay *delay, const struct finished_job *job)
{
    if (!job->is_stateless || delay->is_claim_due || !(delay->is_saturated || job->is_bulk))
        return NULL;
    measure_cpus(&delay->cpus);
    return delay->cpus.is_busy ? &with_busy_cpus : delay->is_saturated ? &with_idle_cpus : NULL;
}

void claim_delay_note_finish(struct claim_delay *delay, const struct finished_job *job)
{
    if (job->is_stateless)
        delay->usual_ms += (job->ran_ms - delay->usual_ms) / JOBS_AVERAGED;
    bool may_wait = delay->slots_to_free > 1 || (delay->slots_to_free == 0 && job->running >= LEAST_RUNNING);
    const struct delay_bounds *bounds = may_wait ? bounds_for(delay, job) : NULL;
    if (!bounds) {
        claim_delay_end(delay);
    } else if (delay->slots_to_free > 0) {
        delay->slots_to_free--;
    } else {
        delay->slots_to_free = job->running / bounds->fraction - 1;
        redis_hold_steps(delay->redis, true);
        trigger_after(delay->timeout, MIN((int64_t)delay->usual_ms / bounds->fraction, bounds->longest_ms));
    }
}

void claim_delay_end(struct claim_delay *delay)
{
    delay->is_claim_due = true;
    if (TAKE_AND_LEAVE(delay->slots_to_free, 0) > 0)
        trigger_cancel(delay->timeout);
}

bool claim_delay_lets_claim(struct claim_delay *delay)
{
    if (delay->slots_to_free > 0)
        return false;
    delay->is_claim_due = false;
    redis_hold_steps(delay->redis, false);
    return true;
}
