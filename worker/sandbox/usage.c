/*
 * CPU time has two sources. Each job's own measure is free, and is all that there is in most sandboxes. The
 * count of the whole sandbox also has what is still running, and what ran in the background. Both cover the
 * same time, so the greater of the two is what the sandbox has used, and nothing counts twice.
 */
#include "worker/sandbox/usage.h"

#include "common/base/clock.h"
#include "worker/sandbox/memory_watch.h"
#include "worker/sandbox/request.h"

#include <sys/param.h>

enum {
    AGENT_BYTES = 1 << 20, /* with its namespaces and mounts, as measured for an idle session */
    STARVED_FOR_MS = 1000, /* a program that is refused memory and gives up does so within this time */
};

static bool is_running(const struct sandbox *sandbox)
{
    return sandbox->request || !LIST_EMPTY(&sandbox->processes);
}

static bool runtime_measures(const struct sandbox *sandbox)
{
    return sandbox->container && !sandbox->runtime->needs_reports;
}

static void charge_up_to(struct sandbox *sandbox, struct cpu_time used)
{
    struct cpu_time *charged = &sandbox->usage.charged;
    const int64_t more_us = used.user_us + used.system_us - charged->user_us - charged->system_us;
    if (more_us <= 0)
        return;
    const int64_t system_us = MIN(MAX(used.system_us - charged->system_us, 0), more_us);
    const struct cpu_time more = {more_us - system_us, system_us};
    charged->user_us += more.user_us;
    charged->system_us += more.system_us;
    if (sandbox->usage.on_cpu)
        sandbox->usage.on_cpu(sandbox->usage.context, more);
}

static void charge_count(struct sandbox *sandbox, struct cpu_count count)
{
    const double share = count.system > 0 ? (double)count.system / (double)(count.user + count.system) : 0;
    const int64_t system_us = (int64_t)((double)count.total_us * share);
    charge_up_to(sandbox, (struct cpu_time){count.total_us - system_us, system_us});
}

static void charge_job(struct sandbox *sandbox, const struct subprocess_usage *usage)
{
    struct cpu_time *of_jobs = &sandbox->usage.of_jobs;
    of_jobs->user_us = MIN(of_jobs->user_us + MAX(usage->cpu_user_us, 0), MAX_MEASURE);
    of_jobs->system_us = MIN(of_jobs->system_us + MAX(usage->cpu_system_us, 0), MAX_MEASURE);
    charge_up_to(sandbox, *of_jobs);
}

void sandbox_set_cpu_callback(struct sandbox *sandbox, sandbox_cpu_fn *on_cpu, void *context)
{
    sandbox->usage.on_cpu = on_cpu;
    sandbox->usage.context = context;
}

void sandbox_measure_cpu(struct sandbox *sandbox)
{
    struct cpu_count count;
    if (runtime_measures(sandbox) && (sandbox->request || sandbox->usage.had_background) &&
        sandbox->runtime->driver->measure_cpu(sandbox->container, &count)) {
        sandbox->usage.had_background = !LIST_EMPTY(&sandbox->processes);
        charge_count(sandbox, count);
    }
}

void sandboxes_measure_cpu(struct runtime *runtime)
{
    struct sandbox *sandbox;
    LIST_FOREACH (sandbox, &runtime->sandboxes, link)
        sandbox_measure_cpu(sandbox);
}

void usage_note_start(struct sandbox *sandbox, struct subprocess_start *start)
{
    if (sandbox->runtime->needs_reports)
        start->flags |= SUBPROCESS_WANTS_REPORTS;
    sandbox->usage.had_background |= (start->flags & SUBPROCESS_IN_BACKGROUND) != 0;
    sandbox->usage.has_new_memory = true;
    memory_watch_wake(sandbox->runtime->memory_watch);
}

/* A program can also run out of time while the kernel holds it back. */
static bool could_be_for_memory(const struct sandbox *sandbox, const struct subprocess_end *end)
{
    if (end->end_reason == END_MEMORY)
        return end->usage.memory_peak_bytes <= sandbox->limits.of[LIMIT_MEMORY_MIB] << 20;
    return end->end_reason == END_NOT_STARTED || end->end_reason == END_TIMEOUT ||
           (end->end_reason == END_EXITED && end->exit_code != 0);
}

void usage_note_frame(struct sandbox *sandbox, const struct frame *frame)
{
    struct subprocess_end end;
    const bool is_measure = frame->type == FRAME_MEASURED &&
                            frame_unpack(frame, &end.usage, sizeof end.usage) &&
                            request_usage_is_sane(&end.usage);
    if (!is_measure && !request_read_end(frame, &end))
        return;
    charge_job(sandbox, &end.usage);
    /* Even an exit code of 0 may come with an answer that is wrong for lack of memory. */
    memory_watch_check_if_close(sandbox->runtime->memory_watch);
    memory_watch_wake(sandbox->runtime->memory_watch);
}

bool sandbox_was_starved(const struct sandbox *sandbox)
{
    const double starved_at_ms = sandbox->usage.starved_at_ms;
    return starved_at_ms > 0 && clock_monotonic_ms() - starved_at_ms < STARVED_FOR_MS;
}

bool usage_explains_failure(const struct sandbox *sandbox, const struct subprocess_end *end)
{
    return sandbox_was_starved(sandbox) && could_be_for_memory(sandbox, end);
}

bool usage_take_report(struct sandbox *sandbox, const struct frame *frame)
{
    struct sandbox_usage report;
    if (!sandbox->runtime->needs_reports || !frame_unpack(frame, &report, sizeof report))
        return false;
    const int64_t measures[] = {report.memory_bytes, report.cpu.total_us, report.cpu.user, report.cpu.system};
    for (size_t i = 0; i < LENGTH_OF(measures); i++)
        if (measures[i] < 0 || measures[i] > MAX_MEASURE)
            return false;
    if (sandbox->request || sandbox->usage.had_background)
        charge_count(sandbox, report.cpu);
    if (TAKE_AND_LEAVE(sandbox->usage.memory_bytes, report.memory_bytes) != report.memory_bytes)
        memory_watch_check_soon(sandbox->runtime->memory_watch);
    return true;
}

/* An agent's report has the stdin file in it already. */
int64_t usage_agent_bytes(const struct sandbox *sandbox)
{
    return AGENT_BYTES + (runtime_measures(sandbox) && sandbox->request ? sandbox->request->stdin_bytes : 0);
}

void usage_measure_memory(struct sandbox *sandbox)
{
    if (runtime_measures(sandbox) && sandbox->usage.has_new_memory) {
        const int64_t bytes = sandbox->runtime->driver->measure_container_memory(sandbox->container);
        sandbox->usage.has_new_memory = bytes < 0 || is_running(sandbox);
        if (bytes >= 0)
            sandbox->usage.memory_bytes = bytes;
    }
}

int64_t usage_memory_bytes(const struct sandbox *sandbox)
{
    return sandbox->usage.memory_bytes + usage_agent_bytes(sandbox);
}
