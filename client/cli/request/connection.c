#include "client/cli/request/connection.h"

#include "client/cli/terminal/message.h"
#include "common/alloc/alloc.h"

int connection_check(const sandq_client *client, int status, struct error *error)
{
    return status < 0 ? error_set(error, -status, "%s", sandq_error(client)) : status;
}

/* Prefers the worker in this program's folder, which is of the same release. NULL means PATH. */
static char *worker_beside_program(void)
{
    AUTO_FREE char *program = realpath("/proc/self/exe", NULL);
    if (!program)
        return NULL;
    AUTO_FREE char *worker = alloc_printf("%.*ssandq-worker", (int)(basename(program) - program), program);
    return access(worker, X_OK) == 0 ? TAKE_PTR(worker) : NULL;
}

static int apply_settings(sandq_client *client, const json_t *flags, struct error *error)
{
    for (size_t i = 0; i < json_array_size(flags); i++) {
        const json_t *flag = json_array_get(flags, i);
        int status = sandq_set(client, json_string_value(json_array_get(flag, 0)),
                               json_string_value(json_array_get(flag, 1)));
        if (status < 0)
            return connection_check(client, status, error);
    }
    return 0;
}

static void say_warning(UNUSED void *context, const char *message)
{
    say("%s", message);
}

int connection_prepare(const struct cli_invocation *invocation, sandq_client **client, struct error *error)
{
    AUTO_CLIENT sandq_client *opened = sandq_client_new();
    if (!opened)
        return error_errno(error, "cannot make a client");
    sandq_watch_warnings(opened, say_warning, NULL);
    if (apply_settings(opened, invocation->setting_flags, error) < 0 ||
        (invocation->local && apply_settings(opened, invocation->worker_flags, error) < 0))
        return -error->number;
    *client = TAKE_PTR(opened);
    return 0;
}

int connection_open(const struct cli_invocation *invocation, sandq_event_function *on_event, void *context,
                    sandq_client **client, struct error *error)
{
    AUTO_CLIENT sandq_client *opened = NULL;
    if (connection_prepare(invocation, &opened, error) < 0)
        return -error->number;
    if (on_event)
        sandq_watch_events(opened, SANDQ_EVENTS_OWN, on_event, context);
    AUTO_FREE char *worker = invocation->local ? worker_beside_program() : NULL;
    int status = invocation->local ? sandq_connect_local(opened, worker) : sandq_connect(opened);
    if (status < 0)
        return connection_check(opened, status, error);
    *client = TAKE_PTR(opened);
    return 0;
}
