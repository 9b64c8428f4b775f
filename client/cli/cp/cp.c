/* `sandq cp`: finds the operands that are in a session, and so the direction of the copy. */
#include "client/cli/command_line/job_fields.h"
#include "client/cli/cp/commands.h"
#include "client/cli/cp/copy_in.h"
#include "client/cli/cp/copy_out.h"
#include "client/cli/terminal/interrupt.h"
#include "client/cli/terminal/message.h"

#include <sys/stat.h>

/* Returns the colon after the session's name, or NULL. ":/" wins, so a name may hold other colons. */
static const char *colon_in(const char *operand)
{
    if (operand[0] == '/' || strncmp(operand, "./", strlen("./")) == 0 ||
        strncmp(operand, "../", strlen("../")) == 0)
        return NULL;
    const char *colon = strstr(operand, ":/");
    return colon ? colon : strchr(operand, ':');
}

/* Moves the session's name from `operand` into the job, and leaves the path. */
static int take_session(json_t *job, const char **operand, struct error *error)
{
    const char *colon = colon_in(*operand);
    if (!colon || colon == *operand)
        return error_set(error, EINVAL, "either the sources or the destination must be SESSION:PATH");
    struct slice name = {*operand, (size_t)(colon - *operand)},
                 earlier = json_slice(json_member(job, "session"));
    if (earlier.data && !slice_equal(name, earlier))
        return error_set(error, EINVAL, "the sources must be in one session");
    *operand = colon[1] ? colon + 1 : ".";
    AUTO_JSON json_t *path = job_text(slice_of(*operand), error);
    return path ? job_set_session(job, name, error) : error_wrap(error, "%s", *operand);
}

static int check_local_sources(const char *const *sources, size_t count, struct error *error)
{
    for (size_t i = 0; i < count; i++) {
        struct stat status;
        if (strcmp(sources[i], "-") == 0 || stat(sources[i], &status) == 0)
            continue;
        if (colon_in(sources[i]))
            return error_set(error, EINVAL,
                             "only one side can be in a session; write a local name with a colon as ./NAME");
        return error_errno(error, "cannot open %s", sources[i]);
    }
    return 0;
}

static int sort_operands(struct cli_invocation *invocation, bool inwards, struct error *error)
{
    size_t last = invocation->operand_count - 1;
    if (invocation->json)
        return error_set(error, EINVAL, "cp has no result for --json to print");
    for (size_t i = inwards ? last : 0; i < last + inwards; i++)
        if (take_session(invocation->job, &invocation->operands[i], error) < 0)
            return -error->number;
    return inwards ? check_local_sources(invocation->operands, last, error) : 0;
}

int command_cp(struct cli_invocation *invocation)
{
    struct error error;
    size_t last = invocation->operand_count - 1;
    bool inwards = colon_in(invocation->operands[last]);
    if (sort_operands(invocation, inwards, &error) < 0)
        return fail_with(EXIT_USAGE, &error);

    interrupt_catch();
    struct copy copy = {.request.invocation = invocation};
    if (request_connect(&copy.request, &error) < 0)
        return fail_with(EXIT_TROUBLE, &error);
    interrupt_defer();
    (inwards ? copy_in : copy_out)(&copy, invocation->operands, last, invocation->operands[last]);
    request_release(&copy.request);
    return copy.exit_code;
}
