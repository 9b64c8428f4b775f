#include "client/cli/cp/copy.h"

#include "client/cli/command_line/job_fields.h"
#include "client/cli/terminal/interrupt.h"
#include "client/cli/terminal/message.h"
#include "common/alloc/alloc.h"

#include <sys/param.h>

enum {
    MAX_SMALL_BYTES = 512 << 10,
};

bool copy_continues(const struct copy *copy)
{
    return !copy->stopped && !interrupt_signal();
}

size_t copy_small_size(const struct copy *copy)
{
    return (size_t)MIN(MAX_SMALL_BYTES, copy->request.invocation->settings.max_record_bytes / 2);
}

json_t *copy_new_job(const struct copy *copy, const char *op, const char *path)
{
    json_t *job = REQUEST_JOB(&copy->request, op, "tenant", "session");
    job_set(job, "path", json_from_bytes(slice_of(path)));
    return job;
}

static void note_failure(struct copy *copy, int exit_code)
{
    if (copy->exit_code == 0)
        copy->exit_code = exit_code;
}

void copy_fail(struct copy *copy, int exit_code, const char *path, const struct error *error)
{
    if (copy_continues(copy))
        say("%s%s%s", path ? path : "", path ? ": " : "", error->message);
    note_failure(copy, exit_code);
    copy->stopped |= error->number == ENOSPC;
}

void copy_stop(struct copy *copy, const struct error *error)
{
    copy_fail(copy, EXIT_TROUBLE, NULL, error);
    copy->stopped = true;
}

bool copy_accept(struct copy *copy, const sandq_result *answer, const char *path)
{
    struct error error;
    if (outcome_check(answer, &error) == 0)
        return true;
    const char *code = sandq_result_error_code(answer);
    copy_fail(copy, outcome_exit_code(answer), strstr(error.message, path) ? NULL : path, &error);
    copy->stopped |=
        !code || strncmp(code, "session_", strlen("session_")) == 0 || strcmp(code, "no_space") == 0;
    return false;
}

bool copy_exchange(struct copy *copy, const json_t *job)
{
    if (!copy_continues(copy))
        return false;
    note_failure(copy, request_exchange(&copy->request, job));
    copy->stopped |= !copy->request.result;
    return copy->request.result;
}

bool copy_run(struct copy *copy, const json_t *job, const char *path)
{
    return copy_exchange(copy, job) && copy_accept(copy, copy->request.answer, path);
}

bool copy_transfer(struct copy *copy, transfer_function *transfer, const json_t *job, int fd,
                   const char *path)
{
    struct error error;
    if (request_transfer(&copy->request, transfer, job, fd, &error) == 0)
        return true;
    copy_fail(copy, EXIT_TROUBLE, path, &error);
    copy->stopped |= error.number == EHOSTUNREACH;
    return false;
}

bool copy_was_rejected(const struct copy *copy)
{
    return outcome_exit_code(copy->request.answer) == EXIT_REJECTED;
}

char *copy_name_of(const char *path)
{
    size_t end = strlen(path);
    while (end > 0 && path[end - 1] == '/')
        end--;
    const char *slash = memrchr(path, '/', end), *start = slash ? slash + 1 : path;
    struct slice name = {start, end - (size_t)(start - path)};
    return name.size == 0 || slice_is(name, "..") ? alloc_string(".") : alloc_copy(name.data, name.size);
}

char *copy_join(const char *folder, const char *name)
{
    if (strcmp(name, ".") == 0)
        return alloc_string(folder);
    return alloc_printf("%s%s%s", folder, copy_names_folder(folder) ? "" : "/", name);
}
