#include "worker/ops/processes/table.h"

#include "common/alloc/alloc.h"
#include "common/base/clock.h"
#include "common/base/utf8.h"
#include "common/json/text.h"
#include "worker/ops/steps/program.h"

#include <inttypes.h>
#include <signal.h>

enum {
    MAX_RUNNING = 64,
    MAX_ENDED = 64,
    SESSION_OUTPUT_BYTES = 16 << 20,
    MAX_COMMAND_BYTES = 200, /* in a description */
    STREAM_BYTES = 1 << 20,
    ATTACHED_WINDOW_BYTES = 256 << 10,
    ATTACHED_STREAM_BYTES = 2 << 20, /* with room for the largest pipe, which is emptied at the end */
};

static void process_entry_destroy(struct process_entry *entry)
{
    TAILQ_REMOVE(&entry->table->entries, entry, link);
    process_release(entry->process);
    event_writer_exit(entry->event_writer, -1, SIGKILL);
    trigger_destroy(entry->idle_timer);
    for (size_t i = 0; i < LENGTH_OF(entry->output); i++)
        scrollback_release(&entry->output[i]);
    json_decref(entry->name);
    json_decref(entry->command);
    free(entry);
}

static void on_idle(void *context)
{
    struct process_entry *entry = context;
    if (process_waiters_have_reader(&entry->table->waiters, entry))
        trigger_after(entry->idle_timer, entry->attached_ms);
    else
        process_signal(entry->process, SIGKILL, REACH_TREE);
}

void process_entry_note_read(struct process_entry *entry, enum process_stream stream, uint64_t offset)
{
    if (entry->idle_timer)
        trigger_after(entry->idle_timer, entry->attached_ms);
    if (!entry->attached_ms || offset <= entry->read_up_to[stream])
        return;
    if (entry->process)
        process_allow_output(entry->process, stream, offset - entry->read_up_to[stream]);
    entry->read_up_to[stream] = offset;
    scrollback_keep(&entry->output[stream], entry->output[stream].end - offset + SCROLLBACK_CHARACTER_BYTES);
}

/* The longest streams are cut first, so that a flood does not push out another process's few lines. */
static void bound_output(struct process_table *table)
{
    for (;;) {
        size_t total = 0;
        struct scrollback *longest = NULL;
        struct process_entry *entry;
        TAILQ_FOREACH (entry, &table->entries, link) {
            for (size_t i = 0; i < LENGTH_OF(entry->output) && !entry->idle_timer; i++) {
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
    event_writer_add(entry->event_writer, stream == PROCESS_STDOUT ? EVENT_STDOUT : EVENT_STDERR, bytes);
    scrollback_append(&entry->output[stream], bytes);
    scrollback_keep(&entry->output[stream], entry->attached_ms ? ATTACHED_STREAM_BYTES : STREAM_BYTES);
    bound_output(entry->table);
    process_waiters_wake(&entry->table->waiters, entry, (enum process_change)stream);
}

static void on_input_taken(void *context)
{
    struct process_entry *entry = context;
    process_waiters_wake(&entry->table->waiters, entry, CHANGE_OF_INPUT);
}

static void on_started(void *context, int pid)
{
    struct process_entry *entry = context;
    struct task *task = TAKE_PTR(entry->starter);
    entry->pid = pid;
    entry->started_at_ms = clock_wall_ms();
    entry->event_writer = task_new_event_writer(task, json_string_value(entry->name));
    if (entry->attached_ms) {
        entry->idle_timer = trigger_new(task->executor->base, on_idle, entry);
        trigger_after(entry->idle_timer, entry->attached_ms);
    }
    task->result.data = alloc_checked(json_pack("{sO si}", "process", entry->name, "pid", pid));
    task_resume(task);
}

static void on_ended(void *context, struct program_end *end)
{
    struct process_entry *entry = context;
    struct task *task = entry->starter;
    if (task) {
        process_entry_destroy(entry);
        task_may_take_end(task, end);
        task_resume(task);
        return;
    }
    process_release(TAKE_PTR(entry->process));
    trigger_destroy(TAKE_PTR(entry->idle_timer));
    entry->exit_code = end->exit_code;
    entry->signal = end->signal;
    entry->limit_hit = end->limit_hit;
    event_writer_exit(TAKE_PTR(entry->event_writer), end->exit_code, end->signal);
    process_waiters_wake(&entry->table->waiters, entry, CHANGE_TO_ENDED);
}

static const struct process_hooks hooks = {
    .started = on_started, .output = on_output, .input_taken = on_input_taken, .ended = on_ended};

static json_t *summarize_command(const struct job *job)
{
    AUTO_BUFFER struct buffer text = {0};
    const json_t *argv = job_field(job, "argv");
    buffer_append_text(&text, argv ? "" : job_string(job, "command"));
    for (size_t i = 0; i < json_array_size(argv) && text.size < MAX_COMMAND_BYTES; i++)
        buffer_printf(&text, "%s%s", i > 0 ? " " : "", json_string_value(json_array_get(argv, i)));
    return json_from_bytes(utf8_head(buffer_slice(&text), MAX_COMMAND_BYTES));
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

static json_t *process_entry_describe(const struct process_entry *entry)
{
    json_t *item = alloc_checked(json_pack("{sO si sO sb so}", "process", entry->name, "pid", entry->pid,
                                           "command", entry->command, "pty", entry->has_terminal,
                                           "started_at", timestamp_to_json(entry->started_at_ms)));
    process_entry_describe_state(entry, item);
    return item;
}

static void release_table(void *part)
{
    struct process_table *table = part;
    process_waiters_end_all(&table->waiters, table->session->end);
    for (struct process_entry *entry = TAILQ_FIRST(&table->entries), *next; entry; entry = next) {
        next = TAILQ_NEXT(entry, link);
        process_entry_destroy(entry);
    }
}

static const struct part_kind table_kind = {sizeof(struct process_table), release_table};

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
    struct process_entry *entry =
        find_named(parts_find(&session->parts, &table_kind), job_field(&task->job, "process"));
    if (entry && !entry->starter)
        return entry;
    task_fail(task, PROBLEM_NOT_FOUND, "process", "the session has no such process");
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

/* Forgets an ended process of the same name, and the oldest ended ones if there are too many. */
static bool make_room_for_entry(struct process_table *table, const json_t *name, struct problem *problem)
{
    size_t running = 0, ended = 0;
    struct process_entry *entry, *same_name = name ? find_named(table, name) : NULL;
    TAILQ_FOREACH (entry, &table->entries, link)
        ++*(entry->process ? &running : &ended);
    if (same_name && same_name->process)
        return problem_set(problem, PROBLEM_ALREADY_EXISTS, "process", "a process of that name is running");
    if (running == MAX_RUNNING)
        return problem_set(problem, PROBLEM_LIMIT_EXCEEDED, NULL, "a session can have %d processes running",
                           MAX_RUNNING);
    ended -= same_name != NULL;
    for (struct process_entry *next = TAILQ_FIRST(&table->entries); (entry = next);) {
        next = TAILQ_NEXT(entry, link);
        bool is_surplus = entry != same_name && !entry->process && ended > MAX_ENDED;
        ended -= is_surplus;
        if (is_surplus || entry == same_name)
            process_entry_destroy(entry);
    }
    return true;
}

enum step_result process_table_start(struct task *task, struct process_spec spec)
{
    struct process_table *table = parts_get(&task->session->parts, &table_kind);
    if (!table->session)
        TAILQ_INIT(&table->entries);
    table->session = task->session;
    const json_t *name = job_field(&task->job, "process");
    if (!make_room_for_entry(table, name, &task->result.problem))
        return STEP_DONE;

    struct process_entry *entry = NEW(struct process_entry);
    *entry = (struct process_entry){
        .table = table,
        .name = name ? json_from_bytes(json_slice(name)) : new_name(table),
        .command = summarize_command(&task->job),
        .starter = task,
        .has_terminal = spec.terminal.columns > 0,
        .attached_ms = job_int64(&task->job, "attached_ms", 0),
    };
    spec.output_window = entry->attached_ms ? ATTACHED_WINDOW_BYTES : 0;
    entry->process = process_start(task->sandbox, &spec, &hooks, entry);
    TAILQ_INSERT_TAIL(&table->entries, entry, link);
    return STEP_WAITING;
}

size_t process_table_pending_input(const struct process_table *table)
{
    size_t total = 0;
    const struct process_entry *entry;
    TAILQ_FOREACH (entry, &table->entries, link)
        total += entry->process ? process_pending_input(entry->process) : 0;
    return total;
}

json_t *process_table_describe(const struct session *session)
{
    json_t *list = alloc_checked(json_array());
    const struct process_table *table = parts_find(&session->parts, &table_kind);
    for (const struct process_entry *entry = table ? TAILQ_FIRST(&table->entries) : NULL;
         entry && !entry->starter; entry = TAILQ_NEXT(entry, link))
        json_array_append_new(list, process_entry_describe(entry));
    return list;
}
