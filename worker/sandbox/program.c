#include "worker/sandbox/program.h"

#include "common/alloc/alloc.h"
#include "worker/runtime/driver/variables.h"
#include "worker/sandbox/usage.h"

enum {
    EXIT_CANNOT_EXECUTE = 126, /* as shells have it */
};

struct buffer program_environment(const struct sandbox *sandbox, const char *const *chosen, bool uses_proxy)
{
    const struct variable_sources sources = {
        .cpus = sandbox->limits.of[LIMIT_CPUS],
        .image = sandbox_image_env(sandbox),
        .path_prefix = sandbox->path_prefix.data,
        .added = string_list_items(&sandbox->variables),
        .proxy = uses_proxy ? sandbox->proxy_driver->variables : NULL,
        .chosen = chosen,
    };
    struct buffer environment = {0};
    variables_append(&environment, &sources);
    alloc_require(!environment.failed);
    return environment;
}

struct usage program_usage(const struct subprocess_usage *usage)
{
    return (struct usage){
        .wall_us = usage->wall_us,
        .cpu_user_us = usage->cpu_user_us,
        .cpu_system_us = usage->cpu_system_us,
        .memory_peak_bytes = usage->memory_peak_bytes,
        .read_bytes = usage->read_bytes,
        .write_bytes = usage->write_bytes,
    };
}

enum limit program_limit_of(enum end_reason end_reason)
{
    switch (end_reason) {
    case END_TIMEOUT:
        return LIMIT_TIMEOUT_MS;
    case END_CPU_TIME:
        return LIMIT_CPU_MS;
    case END_MEMORY:
        return LIMIT_MEMORY_MIB;
    default:
        return LIMIT_NONE;
    }
}

/* Go and Node write the first letter of ENOSPC's message in lower case. */
static bool reports_full_disk(const struct program_end *end)
{
    static const char message[] = "o space left on device";
    return output_mentions(&end->err, message) || output_mentions(&end->out, message);
}

unsigned program_limits_reached(const struct program_end *end)
{
    unsigned limits = 0;
    if (end->reached_limits & REACHED_PIDS)
        limits |= LIMIT_BIT(LIMIT_PIDS);
    if ((end->reached_limits & REACHED_DISK) ||
        ((end->reached_limits & REACHED_DISK_PERHAPS) && reports_full_disk(end)))
        limits |= LIMIT_BIT(LIMIT_DISK_MIB);
    return limits;
}

bool program_take_end(const struct sandbox *sandbox, struct program_end *end,
                      const struct subprocess_end *subprocess, struct error *failure)
{
    int number = subprocess->error_number;
    end->no_room = subprocess->end_reason == END_NOT_STARTED;
    if (end->no_room && number != EAGAIN && number != ENOMEM && number != ENOSPC && number != EMFILE) {
        error_set(failure, number, "cannot start a process: %s", strerror(number));
        return false;
    }
    if (subprocess->end_reason == END_BAD_CWD) {
        error_set(failure, number, "%s", strerror(number));
        end->bad_cwd = failure;
    }
    end->not_found = subprocess->end_reason == END_EXITED && number == ENOENT;
    end->exit_code = end->no_room ? EXIT_CANNOT_EXECUTE : subprocess->exit_code;
    end->signal = subprocess->signal;
    end->limit_hit = program_limit_of(subprocess->end_reason);
    end->lacked_memory = usage_explains_failure(sandbox, subprocess);
    end->cancelled = subprocess->end_reason == END_KILLED;
    end->usage = program_usage(&subprocess->usage);
    end->reached_limits = (unsigned)subprocess->usage.reached_limits;
    return true;
}
