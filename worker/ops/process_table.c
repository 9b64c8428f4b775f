#include "worker/ops/process_table.h"

#include "common/base/alloc.h"
#include "common/base/clock.h"
#include "common/base/utf8.h"
#include "common/protocol/json_text.h"
#include "worker/ops/program.h"

#include <inttypes.h>
#include <signal.h>

enum {
    MAX_RUNNING = 64,
    MAX_ENDED = 64,
    MAX_WAITING = 64,
    MAX_COMMAND_BYTES = 200, /* in a description */

    STREAM_BYTES = 1 << 20,
    SESSION_OUTPUT_BYTES = 16 << 20,
    ATTACHED_WINDOW_BYTES = 256 << 10,
    ATTACHED_STREAM_BYTES = 2 << 20, /* room for the largest pipe too, which is emptied when the process ends */
};

/* A task's step state. */
struct waiter {
    LIST_ENTRY(waiter) link;
    struct task *task;
    struct process_entry *entry; /* NULL unless it is in the list */
    enum process_news news;
};

struct process_table {
    struct session *session;
    TAILQ_HEAD(, process_entry) entries;
    LIST_HEAD(, waiter) waiters;
    uint64_t last_number;
};

static void entry_destroy(struct process_entry *entry)
{
    TAILQ_REMOVE(&entry->table->entries, entry, link);
    process_release(entry->process);
    events_process_exited(entry->feed, -1, SIGKILL);
    trigger_destroy(entry->abandonment);
    for (size_t i = 0; i < LENGTH_OF(entry->output); i++)
        scrollback_release(&entry->output[i]);
    json_decref(entry->name);
    json_decref(entry->command);
    free(entry);
}

static void stop_waiting(struct waiter *waiter)
{
    if (TAKE_PTR(waiter->entry))
        LIST_REMOVE(waiter, link);
}

static void release_table(void *part)
{
    struct process_table *table = part;
    enum verdict end = table->session->end == VERDICT_NONE ? VERDICT_SESSION_LOST : table->session->end;
    for (struct waiter *waiter; (waiter = LIST_FIRST(&table->waiters));) {
        stop_waiting(waiter);
        verdict_apply(end, &waiter->task->result);
        task_wake(waiter->task);
    }
    for (struct process_entry *entry = TAILQ_FIRST(&table->entries), *next; entry; entry = next) {
        next = TAILQ_NEXT(entry, link);
        entry_destroy(entry);
    }
}

static const struct session_part_kind table_kind = {sizeof(struct process_table), release_table};

static void wake(struct process_entry *entry, enum process_news news)
{
    for (struct waiter *waiter = LIST_FIRST(&entry->table->waiters), *next; waiter; waiter = next) {
        next = LIST_NEXT(waiter, link);
        if (waiter->entry != entry || (entry->process && waiter->news != news))
            continue;
        task_wake(waiter->task);
        if (!entry->process)
            stop_waiting(waiter);
    }
}

static void release_waiter(void *waiter)
{
    stop_waiting(waiter);
    free(waiter);
}

bool process_entry_may_wait(const struct process_entry *entry, const struct task *task)
{
    size_t count = 0;
    const struct waiter *waiter;
    LIST_FOREACH (waiter, &entry->table->waiters, link)
        count += waiter->task != task;
    return count < MAX_WAITING;
}

enum step_result process_entry_wait(struct process_entry *entry, struct task *task, enum process_news news,
                                    int64_t ms)
{
    struct waiter *waiter = task_set_step_state(task, NEW(struct waiter), release_waiter);
    *waiter = (struct waiter){.task = task, .entry = entry, .news = news};
    LIST_INSERT_HEAD(&entry->table->waiters, waiter, link);
    return task_retry_after(task, ms);
}

static void on_abandoned(void *context)
{
    struct process_entry *entry = context;
    const struct waiter *waiter;
    LIST_FOREACH (waiter, &entry->table->waiters, link) {
        if (waiter->entry == entry && waiter->news != NEWS_OF_INPUT) {
            trigger_after(entry->abandonment, entry->attached_ms);
            return;
        }
    }
    process_signal(entry->process, SIGKILL, REACH_TREE);
}

void process_entry_note_read(struct process_entry *entry, enum process_stream stream, uint64_t offset)
{
    if (entry->abandonment)
        trigger_after(entry->abandonment, entry->attached_ms);
    if (!entry->attached_ms || offset <= entry->read_up_to[stream])
        return;
    if (entry->process)
        process_allow_output(entry->process, stream, offset - entry->read_up_to[stream]);
    entry->read_up_to[stream] = offset;
    scrollback_keep(&entry->output[stream], entry->output[stream].end - offset + SCROLLBACK_CHARACTER_BYTES);
}

/* The longest streams give way first, so that a flood does not push out another process's few lines. */
static void make_room_for_output(struct process_table *table)
{
    for (;;) {
        size_t total = 0;
        struct scrollback *longest = NULL;
        struct process_entry *entry;
        TAILQ_FOREACH (entry, &table->entries, link) {
            for (size_t i = 0; i < LENGTH_OF(entry->output) && !entry->abandonment; i++) {
                total += scrollback_size(&entry->output[i]);
                if (!longest || scrollback_size(&entry->output[i]) > scrollback_size(longest))
                    longest = &entry->output[i];
            }
        }
        if (total <= SESSION_OUTPUT_BYTES)
            return;
        scrollback_keep(longest, scrollback_size(longest) / 2);
    }
}

static void on_output(void *context, enum process_stream stream, struct slice bytes)
{
    struct process_entry *entry = context;
    if (stream == PROCESS_CONTROL)
        return;
    events_output(entry->feed, stream == PROCESS_STDOUT ? EVENT_STDOUT : EVENT_STDERR, bytes);
    scrollback_append(&entry->output[stream], bytes);
    scrollback_keep(&entry->output[stream], entry->attached_ms ? ATTACHED_STREAM_BYTES : STREAM_BYTES);
    make_room_for_output(entry->table);
    wake(entry, (enum process_news)stream);
}

static void on_input_taken(void *entry)
{
    wake(entry, NEWS_OF_INPUT);
}

static void on_started(void *context, int pid)
{
    struct process_entry *entry = context;
    struct task *task = TAKE_PTR(entry->starter);
    entry->pid = pid;
    entry->started_at_ms = clock_wall_ms();
    entry->feed = events_open_process(task, json_string_value(entry->name));
    if (entry->attached_ms) {
        entry->abandonment = trigger_new(task->executor->base, on_abandoned, entry);
        trigger_after(entry->abandonment, entry->attached_ms);
    }
    task->result.data = alloc_checked(json_pack("{sO si}", "process", entry->name, "pid", pid));
    task_resume(task);
}

static void on_ended(void *context, struct program_end *end)
{
    struct process_entry *entry = context;
    struct task *task = entry->starter;
    if (task) {
        entry_destroy(entry);
        task_may_take_end(task, end);
        task_resume(task);
        return;
    }
    process_release(TAKE_PTR(entry->process));
    trigger_destroy(TAKE_PTR(entry->abandonment));
    entry->exit_code = end->exit_code;
    entry->signal = end->signal;
    entry->limit_hit = end->limit_hit;
    events_process_exited(TAKE_PTR(entry->feed), end->exit_code, end->signal);
    wake(entry, NEWS_OF_INPUT);
}

static const struct process_hooks hooks = {
    .started = on_started, .output = on_output, .input_taken = on_input_taken, .ended = on_ended};

static struct process_entry *find_named(const struct process_table *table, const json_t *name)
{
    struct process_entry *entry = table ? TAILQ_FIRST(&table->entries) : NULL;
    while (entry && !json_equal(entry->name, name))
        entry = TAILQ_NEXT(entry, link);
    return entry;
}

struct process_entry *process_table_find(struct task *task)
{
    const struct session *session = task_find_session(task);
    if (!session)
        return NULL;
    struct process_entry *entry = find_named(session_find_part(session, &table_kind), job_field(&task->job, "process"));
    if (entry && !entry->starter)
        return entry;
    problem_set(&task->result.problem, PROBLEM_NOT_FOUND, "process", "the session has no such process");
    return NULL;
}

static json_t *new_name(struct process_table *table)
{
    for (;;) {
        json_t *name = alloc_checked(json_sprintf("p%" PRIu64, ++table->last_number));
        if (!find_named(table, name))
            return name;
        json_decref(name);
    }
}

/* Forgets what has ended and is in the way. */
static bool make_room_for_entry(struct process_table *table, const json_t *name, struct problem *problem)
{
    size_t running = 0, ended = 0;
    struct process_entry *entry, *namesake = name ? find_named(table, name) : NULL;
    TAILQ_FOREACH (entry, &table->entries, link)
        ++*(entry->process ? &running : &ended);
    if (namesake && namesake->process)
        return problem_set(problem, PROBLEM_ALREADY_EXISTS, "process", "a process of that name is running");
    if (running == MAX_RUNNING)
        return problem_set(problem, PROBLEM_LIMIT_EXCEEDED, NULL, "a session can have %d processes running",
                           MAX_RUNNING);
    ended -= namesake != NULL;
    for (struct process_entry *next = TAILQ_FIRST(&table->entries); (entry = next);) {
        next = TAILQ_NEXT(entry, link);
        bool is_surplus = entry != namesake && !entry->process && ended > MAX_ENDED;
        ended -= is_surplus;
        if (is_surplus || entry == namesake)
            entry_destroy(entry);
    }
    return true;
}

static json_t *summarize_command(const struct job *job)
{
    AUTO_BUFFER struct buffer text = {0};
    const json_t *argv = job_field(job, "argv");
    buffer_append_text(&text, argv ? "" : json_string_value(job_field(job, "command")));
    for (size_t i = 0; i < json_array_size(argv) && text.size < MAX_COMMAND_BYTES; i++)
        buffer_printf(&text, "%s%s", i > 0 ? " " : "", json_string_value(json_array_get(argv, i)));
    return json_from_bytes(utf8_head(buffer_slice(&text), MAX_COMMAND_BYTES));
}

struct process_entry *process_table_start(struct task *task, struct process_spec spec)
{
    struct process_table *table = session_part(task->session, &table_kind);
    if (!table->session)
        TAILQ_INIT(&table->entries);
    table->session = task->session;
    const json_t *name = job_field(&task->job, "process");
    if (!make_room_for_entry(table, name, &task->result.problem))
        return NULL;

    struct process_entry *entry = NEW(struct process_entry);
    *entry = (struct process_entry){
        .table = table,
        .name = name ? json_from_bytes(json_slice(name)) : new_name(table),
        .command = summarize_command(&task->job),
        .starter = task,
        .has_terminal = spec.terminal.columns > 0,
        .attached_ms = json_int64(job_field(&task->job, "attached_ms"), 0),
    };
    spec.output_window = entry->attached_ms ? ATTACHED_WINDOW_BYTES : 0;
    entry->process = process_start(task->sandbox, &spec, &hooks, entry);
    TAILQ_INSERT_TAIL(&table->entries, entry, link);
    return entry;
}

size_t process_table_pending_input(const struct process_table *table)
{
    size_t total = 0;
    const struct process_entry *entry;
    TAILQ_FOREACH (entry, &table->entries, link)
        total += entry->process ? process_pending_input(entry->process) : 0;
    return total;
}

void process_entry_describe_state(const struct process_entry *entry, json_t *object)
{
    bool exited = !entry->process && !entry->signal;
    json_object_set_new(object, "running", json_boolean(entry->process));
    json_object_set_new(object, "exit_code", exited ? json_integer(entry->exit_code) : json_null());
    json_object_set_new(object, "signal", entry->signal ? json_integer(entry->signal) : json_null());
    if (!entry->process && entry->limit_hit != LIMIT_NONE)
        json_object_set_new(object, "limit_hit", json_string(limit_name(entry->limit_hit)));
}

json_t *process_table_describe(const struct session *session)
{
    json_t *list = alloc_checked(json_array());
    const struct process_table *table = session_find_part(session, &table_kind);
    for (const struct process_entry *entry = table ? TAILQ_FIRST(&table->entries) : NULL; entry && !entry->starter;
         entry = TAILQ_NEXT(entry, link)) {
        char started_at[TIMESTAMP_SIZE];
        timestamp_format(entry->started_at_ms, started_at);
        json_t *item = alloc_checked(json_pack("{sO si sO sb ss}", "process", entry->name, "pid", entry->pid,
                                               "command", entry->command, "pty", entry->has_terminal,
                                               "started_at", started_at));
        process_entry_describe_state(entry, item);
        json_array_append_new(list, item);
    }
    return list;
}
