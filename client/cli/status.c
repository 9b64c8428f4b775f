/* `sandq status` */
#include "client/cli/commands.h"
#include "client/cli/request.h"
#include "client/cli/table.h"
#include "common/base/alloc.h"

#include <inttypes.h>

static void add_share(struct table *table, const json_t *share)
{
    AUTO_FREE char *text = alloc_printf("%" PRId64 "/%" PRId64, json_int64(json_member(share, "used"), 0),
                                        json_int64(json_member(share, "limit"), 0));
    table_add_text(table, slice_of(text));
}

static void add_with_reason(struct table *table, const char *text, const json_t *reason)
{
    AUTO_BUFFER struct buffer cell = {0};
    buffer_append_text(&cell, text ? text : "");
    if (json_string_length(reason) > 0)
        buffer_printf(&cell, " (%s)", json_string_value(reason));
    table_add_text(table, buffer_slice(&cell));
}

static void print_overview(const struct settings *settings, const json_t *cluster)
{
    AUTO_TABLE struct table table = {.columns = 2};
    table_add_text(&table, slice_of("kafka"));
    table_add_text(&table, slice_of(settings->kafka));
    table_add_text(&table, slice_of("namespace"));
    table_add_text(&table, slice_of(settings->namespace));
    table_add_text(&table, slice_of("available"));
    add_with_reason(&table, json_is_true(json_member(cluster, "available")) ? "yes" : "no",
                    json_member(cluster, "reason"));
    table_add_text(&table, slice_of("sessions"));
    add_share(&table, json_member(cluster, "capacity"));
    table_print(&table);
}

static json_t *name_with_version(const json_t *language)
{
    const char *name = json_string_value(json_member(language, "name"));
    const char *version = json_string_value(json_member(language, "version"));
    return json_sprintf("%s%s%s", name ? name : "", version ? " " : "", version ? version : "");
}

static void add_worker(struct table *table, const json_t *worker)
{
    AUTO_JSON json_t *names = alloc_checked(json_array());
    size_t i;
    json_t *language, *runtime = json_member(worker, "runtime");
    json_array_foreach (json_member(worker, "languages"), i, language)
        json_array_append_new(names, name_with_version(language));

    table_add_value(table, json_member(worker, "id"));
    table_add_value(table, json_member(worker, "version"));
    table_add_value(table, json_member(runtime, "name"));
    add_with_reason(table, json_is_true(json_member(runtime, "healthy")) ? "yes" : "no",
                    json_member(runtime, "reason"));
    add_share(table, json_member(worker, "slots"));
    add_share(table, json_member(worker, "sessions"));
    table_add_value(table, json_member(worker, "unenforced"));
    table_add_value(table, names);
}

static void print_workers(const json_t *workers)
{
    static const char *const headings[] = {"WORKER", "VERSION",  "RUNTIME",    "HEALTHY",
                                           "SLOTS",  "SESSIONS", "UNENFORCED", "LANGUAGES"};
    AUTO_TABLE struct table table = {.columns = LENGTH_OF(headings)};
    table_add_headings(&table, headings);
    for (size_t i = 0; i < json_array_size(workers); i++)
        add_worker(&table, json_array_get(workers, i));
    putchar('\n');
    table_print(&table);
}

int command_status(struct invocation *invocation)
{
    AUTO_REQUEST struct request request = {.invocation = invocation};
    json_t *cluster = NULL;
    int exit_code = request_data(&request, "cluster.status", &cluster);
    if (exit_code != 0 || invocation->json)
        return exit_code;
    print_overview(&invocation->settings, cluster);
    if (json_array_size(json_member(cluster, "workers")) > 0)
        print_workers(json_member(cluster, "workers"));
    return EXIT_SUCCESS;
}
