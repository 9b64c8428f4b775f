/* `sandq status` shows the result of cluster.status, once or with --watch as a refreshing screen. */
#include "client/cli/manage/commands.h"
#include "client/cli/request/request.h"
#include "client/cli/terminal/message.h"
#include "client/cli/terminal/raw_mode.h"
#include "client/cli/terminal/table.h"
#include "common/alloc/alloc.h"

#include <poll.h>
#include <sys/param.h>
#include <time.h>

enum {
    REFRESH_MS = 2000,
    SESSIONS_ASKED = 50,
    ROWS_IN_A_PIPE = 1000,
    SCREEN_FRAME_ROWS = 18, /* the rows other than the items of the three lists */
};

/* Lines do not wrap while a screen is drawn, so that it takes the rows that were counted. */
#define BEGIN_SCREEN "\033[H\033[J\033[?7l"
#define END_SCREEN "\033[?7h"

static void add_with_reason(struct table *table, const char *text, const json_t *reason)
{
    AUTO_BUFFER struct buffer cell = {0};
    buffer_append_text(&cell, text);
    if (json_string_length(reason) > 0)
        buffer_printf(&cell, " (%s)", json_string_value(reason));
    table_add_text(table, buffer_slice(&cell));
}

/* Takes `text`. */
static void add_and_free(struct table *table, char *text)
{
    table_add_string(table, text);
    free(text);
}

static void add_share(struct table *table, const json_t *share)
{
    add_and_free(table,
                 alloc_printf("%.0f/%.0f", json_number_at(share, "used"), json_number_at(share, "limit")));
}

static char *duration(double ms)
{
    return ms < 1e3    ? alloc_printf("%.*f ms", ms < 10, ms)
           : ms < 60e3 ? alloc_printf("%.1f s", ms / 1e3)
                       : alloc_printf("%.0f min", ms / 60e3);
}

static char *describe_backlog(const json_t *cluster)
{
    const json_t *backlog = json_member(cluster, "backlog");
    double kafka = json_number_at(backlog, "kafka"), redis = json_number_at(backlog, "redis");
    AUTO_FREE char *age = duration(json_number_at(backlog, "age_ms"));
    return kafka + redis == 0 ? alloc_string("none")
                              : alloc_printf("%.0f in Kafka, %.0f in Redis, up to %s old", kafka, redis, age);
}

static char *describe_rate(const json_t *minute)
{
    return alloc_printf("%g ok, %g failed, %g error", json_number_at(minute, "ok"),
                        json_number_at(minute, "failed"), json_number_at(minute, "error"));
}

static char *describe_latency(const json_t *minute, const char *p50, const char *p99)
{
    AUTO_FREE char *usual = duration(json_number_at(minute, p50));
    AUTO_FREE char *slow = duration(json_number_at(minute, p99));
    return json_member(minute, p50) ? alloc_printf("median %s, p99 %s", usual, slow) : NULL;
}

static char *sparkline(const json_t *history, const char *name)
{
    static const char *const bars[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    const size_t tallest = LENGTH_OF(bars) - 1;
    double top = 0;
    for (size_t i = 0; i < json_array_size(history); i++)
        top = MAX(top, json_number_at(json_array_get(history, i), name));
    AUTO_BUFFER struct buffer line = {0};
    for (size_t i = 0; i < json_array_size(history); i++) {
        double value = json_number_at(json_array_get(history, i), name);
        buffer_append_text(&line, bars[value > 0 ? MAX((size_t)(value / top * (double)tallest), 1) : 0]);
    }
    return alloc_string(buffer_slice(&line).data);
}

/* Takes `text`. */
static void add_trend(struct table *table, const char *title, char *text, const json_t *history,
                      const char *name)
{
    AUTO_FREE char *figures = text;
    AUTO_FREE char *line = sparkline(history, name);
    table_add_string(table, title);
    add_and_free(table, alloc_printf("%s%s%s", line, *line ? "  " : "", figures ? figures : "-"));
}

static void add_activity(struct table *table, const json_t *cluster, const json_t *history)
{
    const json_t *minute = json_member(cluster, "last_minute");
    add_trend(table, "backlog", describe_backlog(cluster), history, "backlog");
    add_trend(table, "jobs a second", describe_rate(minute), history, "ok");
    add_trend(table, "queue time", describe_latency(minute, "queue_p50_ms", "queue_p99_ms"), history,
              "queue_p50_ms");
    add_trend(table, "run time", describe_latency(minute, "run_p50_ms", "run_p99_ms"), history, "run_p50_ms");
}

static bool is_same_weakness(const json_t *a, const json_t *b)
{
    return json_equal(json_member(a, "setting"), json_member(b, "setting")) &&
           json_equal(json_member(a, "value"), json_member(b, "value"));
}

static const char *text_of(const json_t *object, const char *name)
{
    const char *text = json_member_string(object, name);
    return text ? text : "";
}

/* Topics that are weak in the same way share a row. Returns how many rows it adds. */
static size_t add_weak_topics(struct table *table, const json_t *weaknesses)
{
    AUTO_JSON json_t *left = json_copy((json_t *)weaknesses);
    size_t rows = 0;
    for (; json_array_size(left) > 0; rows++) {
        AUTO_JSON json_t *first = json_incref(json_array_get(left, 0));
        AUTO_BUFFER struct buffer cell = {0};
        buffer_printf(&cell, "%s is %s and should be %s: %s", text_of(first, "setting"),
                      text_of(first, "value"), text_of(first, "needed"), text_of(first, "topic"));
        json_array_remove(left, 0);
        for (size_t i = 0; i < json_array_size(left);) {
            if (is_same_weakness(first, json_array_get(left, i))) {
                buffer_printf(&cell, ", %s", text_of(json_array_get(left, i), "topic"));
                json_array_remove(left, i);
            } else {
                i++;
            }
        }
        table_add_string(table, "weak topics");
        table_add_text(table, buffer_slice(&cell));
    }
    return rows;
}

/* Returns the number of rows that SCREEN_FRAME_ROWS does not count. */
static size_t print_overview(const struct settings *settings, const json_t *cluster, const json_t *history)
{
    AUTO_TABLE struct table table = {.columns = 2};
    table_add_string(&table, "kafka");
    table_add_string(&table, settings->kafka);
    table_add_string(&table, "namespace");
    table_add_string(&table, settings->namespace);
    table_add_string(&table, "available");
    add_with_reason(&table, json_is_true(json_member(cluster, "available")) ? "yes" : "no",
                    json_member(cluster, "reason"));
    table_add_string(&table, "sessions");
    add_share(&table, json_member(cluster, "capacity"));
    if (json_member(cluster, "backlog")) /* a local worker reports no activity */
        add_activity(&table, cluster, history);
    size_t more_rows = add_weak_topics(&table, json_member(cluster, "weak_topics"));
    table_print(&table);
    return more_rows;
}

static json_t *name_with_version(const json_t *language)
{
    const char *version = json_member_string(language, "version");
    return json_sprintf("%s%s%s", text_of(language, "name"), version ? " " : "", version ? version : "");
}

static void add_memory(struct table *table, const json_t *worker)
{
    const json_t *memory = json_member(worker, "memory_mib");
    if (memory)
        add_and_free(table,
                     alloc_printf("%.0f/%.0f%s", json_number_at(memory, "used"),
                                  json_number_at(memory, "limit"),
                                  json_is_true(json_member(worker, "short_of_memory")) ? " (short)" : ""));
    else
        table_add_value(table, NULL);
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
    bool is_healthy = json_is_true(json_member(runtime, "healthy"));
    bool is_draining = json_is_true(json_member(worker, "draining"));
    add_with_reason(table,
                    !is_healthy   ? "no"
                    : is_draining ? "draining"
                                  : "yes",
                    json_member(runtime, "reason"));
    add_share(table, json_member(worker, "slots"));
    add_share(table, json_member(worker, "sessions"));
    add_memory(table, worker);
    table_add_value(table, json_member(worker, "unenforced"));
    table_add_value(table, names);
}

static void add_session(struct table *table, const json_t *session)
{
    static const char *const names[] = {"session", "state", "worker", "language", "created_at"};
    table_add_members(table, session, names, LENGTH_OF(names));
}

static void add_failure(struct table *table, const json_t *failure)
{
    static const char *const names[] = {"status", "code", "exit_code", "op", "worker", "id", "session"};
    time_t at = (time_t)(json_number_at(failure, "at_ms") / 1e3);
    char clock[sizeof "00:00:00"] = "";
    struct tm parts;
    if (localtime_r(&at, &parts))
        strftime(clock, sizeof clock, "%T", &parts);
    table_add_string(table, clock);
    table_add_members(table, failure, names, LENGTH_OF(names));
}

static const struct status_list {
    void (*add_row)(struct table *table, const json_t *item);
    size_t columns;
    const char *headings[TABLE_MAX_COLUMNS];
} worker_list = {add_worker,
                 9,
                 {"WORKER", "VERSION", "RUNTIME", "HEALTHY", "SLOTS", "SESSIONS", "MEMORY-MIB", "UNENFORCED",
                  "LANGUAGES"}},
  session_list = {add_session, 5, {"SESSION", "STATE", "WORKER", "LANGUAGE", "CREATED"}},
  failure_list = {add_failure, 8, {"FAILED AT", "STATUS", "CODE", "EXIT", "OP", "WORKER", "JOB", "SESSION"}};

/* Returns how many items it showed. */
static size_t print_list(const struct status_list *list, const json_t *items, size_t most)
{
    size_t count = json_array_size(items), shown = MIN(count, most);
    if (count == 0)
        return 0;
    AUTO_TABLE struct table table = {.columns = list->columns};
    table_add_headings(&table, list->headings);
    for (size_t i = 0; i < shown; i++)
        list->add_row(&table, json_array_get(items, i));
    putchar('\n');
    table_print(&table);
    if (shown < count)
        puts("...");
    return shown;
}

/* Shortens the lists so that the whole screen fits in the terminal. */
static void draw(const struct settings *settings, const json_t *cluster, const json_t *sessions)
{
    bool is_terminal = isatty(STDOUT_FILENO);
    AUTO_JSON json_t *size = terminal_size();
    size_t rows = is_terminal ? (size_t)json_number_at(size, "rows") : ROWS_IN_A_PIPE;
    fputs(is_terminal ? BEGIN_SCREEN : "", stdout);
    size_t frame_rows =
        SCREEN_FRAME_ROWS + print_overview(settings, cluster, json_member(cluster, "history"));
    size_t room = MAX(rows, frame_rows + 3) - frame_rows;
    room -= print_list(&worker_list, json_member(cluster, "workers"), room / 2);
    room -= print_list(&session_list, sessions, room / 2);
    print_list(&failure_list, json_member(cluster, "failures"), room);
    fputs(is_terminal ? END_SCREEN : "\n", stdout);
}

static int refresh(struct cli_request *request)
{
    int exit_code = request_op(request, "cluster.status");
    if (exit_code != 0 || request->invocation->json)
        return exit_code;
    AUTO_JSON json_t *cluster = json_incref(request_data(request));
    AUTO_JSON json_t *listing = REQUEST_JOB(request, "session.list", "tenant");
    json_object_set_new(listing, "limit", json_integer(SESSIONS_ASKED));
    exit_code = request_exchange(request, listing);
    if (exit_code == 0)
        draw(&request->invocation->settings, cluster, request_data_member(request, "sessions"));
    return exit_code;
}

/* After the first answer, a failed refresh does not end the command: people watch during outages. */
static int watch(struct cli_request *request)
{
    static char screen[1 << 16]; /* a screen that is written at once does not flicker */
    setvbuf(stdout, screen, _IOFBF, sizeof screen);
    int exit_code = refresh(request);
    if (exit_code != 0)
        return exit_code;
    while (fflush(stdout) == 0) {
        poll(NULL, 0, REFRESH_MS);
        refresh(request);
    }
    return EXIT_TROUBLE;
}

int command_status(struct cli_invocation *invocation)
{
    AUTO_REQUEST struct cli_request request = {.invocation = invocation};
    if (invocation->watch)
        return watch(&request);
    int exit_code = request_op(&request, "cluster.status");
    const json_t *cluster = request_data(&request);
    if (exit_code == 0 && !invocation->json) {
        print_overview(&invocation->settings, cluster, NULL);
        print_list(&worker_list, json_member(cluster, "workers"), SIZE_MAX);
    }
    return exit_code;
}
