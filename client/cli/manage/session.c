/* The `sandq session` commands. */
#include "client/cli/command_line/job_fields.h"
#include "client/cli/manage/commands.h"
#include "client/cli/request/payload.h"
#include "client/cli/terminal/message.h"
#include "client/cli/terminal/table.h"
#include "common/alloc/alloc.h"

enum {
    PAGE_SIZE = 500,
};

/* Sends `op` about the session that the operand at `index` names, if there is one. */
static int about_session(struct cli_request *request, size_t index, const char *op)
{
    const struct cli_invocation *invocation = request->invocation;
    struct error error;
    if (index < invocation->operand_count &&
        job_set_session(invocation->job, slice_of(invocation->operands[index]), &error) < 0)
        return fail_with(EXIT_USAGE, &error);
    return request_op(request, op);
}

int command_session_create(struct cli_invocation *invocation)
{
    AUTO_REQUEST struct cli_request request = {.invocation = invocation};
    int exit_code = payload_attach(&request, false);
    if (exit_code == 0)
        exit_code = about_session(&request, 0, "session.create");
    if (exit_code != 0 || invocation->json)
        return exit_code;

    /* A script needs the exact name. */
    struct slice name = json_slice(request_data_member(&request, "session"));
    AUTO_BUFFER struct buffer line = {0};
    if (isatty(STDOUT_FILENO))
        terminal_append_safe(&line, name);
    else
        buffer_append(&line, name.data, name.size);
    puts(buffer_slice(&line).data);
    return EXIT_SUCCESS;
}

static void add_session(struct table *table, const json_t *description)
{
    static const char *const fields[] = {"session", "state", "worker"};
    table_add_members(table, description, fields, LENGTH_OF(fields));
    if (slice_is(json_slice(json_member(description, "ttl_ms")), "never"))
        table_add_string(table, "never");
    else
        table_add_value(table, json_member(description, "expires_at"));
}

int command_session_list(struct cli_invocation *invocation)
{
    static const char *const headings[] = {"SESSION", "STATE", "WORKER", "EXPIRES"};
    AUTO_TABLE struct table table = {.columns = LENGTH_OF(headings)};
    table_add_headings(&table, headings);

    AUTO_REQUEST struct cli_request request = {.invocation = invocation};
    job_set(invocation->job, "limit", json_integer(PAGE_SIZE));
    for (;;) {
        int exit_code = request_op(&request, "session.list");
        if (exit_code != 0)
            return exit_code;
        json_t *page = request_data(&request), *description;
        size_t i;
        json_array_foreach (json_member(page, "sessions"), i, description)
            add_session(&table, description);
        if (!json_member(page, "cursor"))
            break;
        job_set(invocation->job, "cursor", json_incref(json_member(page, "cursor")));
    }
    if (!invocation->json)
        table_print(&table);
    return EXIT_SUCCESS;
}

/* Adds every field that the cluster sent, so that the fields of a later release show too. */
static void add_fields(struct table *table, const char *prefix, json_t *object)
{
    const char *name;
    json_t *value;
    json_object_foreach (object, name, value) {
        AUTO_FREE char *path = alloc_printf("%s%s%s", prefix, *prefix ? "." : "", name);
        if (json_is_object(value)) {
            add_fields(table, path, value);
        } else {
            table_add_string(table, path);
            table_add_value(table, value);
        }
    }
}

static int describe(struct cli_invocation *invocation, const char *op)
{
    AUTO_REQUEST struct cli_request request = {.invocation = invocation};
    int exit_code = about_session(&request, 0, op);
    if (exit_code != 0 || invocation->json)
        return exit_code;
    AUTO_TABLE struct table table = {.columns = 2};
    add_fields(&table, "", request_data(&request));
    table_print(&table);
    return EXIT_SUCCESS;
}

int command_session_show(struct cli_invocation *invocation)
{
    return describe(invocation, "session.get");
}

int command_session_renew(struct cli_invocation *invocation)
{
    return describe(invocation, "session.renew");
}

static int end_each(struct cli_invocation *invocation, const char *op)
{
    AUTO_REQUEST struct cli_request request = {.invocation = invocation};
    int exit_code = EXIT_SUCCESS;
    for (size_t i = 0; i < invocation->operand_count && exit_code == EXIT_SUCCESS; i++)
        exit_code = about_session(&request, i, op);
    return exit_code;
}

int command_session_destroy(struct cli_invocation *invocation)
{
    return end_each(invocation, "session.destroy");
}

int command_session_kill(struct cli_invocation *invocation)
{
    return end_each(invocation, "session.kill");
}
