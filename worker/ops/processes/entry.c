#include "worker/ops/processes/entry.h"

#include "common/alloc/alloc.h"
#include "common/base/clock.h"
#include "common/base/utf8.h"
#include "common/json/text.h"
#include "worker/ops/processes/table.h"
#include "worker/ops/steps/program.h"

#include <signal.h>

enum {
    MAX_COMMAND_BYTES = 200, /* in a description */
    STREAM_BYTES = 1 << 20,
    ATTACHED_WINDOW_BYTES = 256 << 10,
    ATTACHED_STREAM_BYTES =
        2 << 20, /* room for the largest pipe too, which is emptied when the process ends */
};

void process_entry_destroy(struct process_entry *entry)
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

static void on_abandoned(void *context)
{
    struct process_entry *entry = context;
    if (process_waiters_have_reader(&entry->table->waiters, entry))
        trigger_after(entry->abandonment, entry->attached_ms);
    else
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

static void on_output(void *context, enum process_stream stream, struct slice bytes)
{
    struct process_entry *entry = context;
    if (stream == PROCESS_CONTROL)
        return;
    events_output(entry->feed, stream == PROCESS_STDOUT ? EVENT_STDOUT : EVENT_STDERR, bytes);
    scrollback_append(&entry->output[stream], bytes);
    scrollback_keep(&entry->output[stream], entry->attached_ms ? ATTACHED_STREAM_BYTES : STREAM_BYTES);
    process_table_bound_output(entry->table);
    process_waiters_wake(&entry->table->waiters, entry, (enum process_news)stream);
}

static void on_input_taken(void *context)
{
    struct process_entry *entry = context;
    process_waiters_wake(&entry->table->waiters, entry, NEWS_OF_INPUT);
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
        process_entry_destroy(entry);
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
    process_waiters_wake(&entry->table->waiters, entry, NEWS_OF_END);
}

static const struct process_hooks hooks = {
    .started = on_started, .output = on_output, .input_taken = on_input_taken, .ended = on_ended};

static json_t *summarize_command(const struct job *job)
{
    AUTO_BUFFER struct buffer text = {0};
    const json_t *argv = job_field(job, "argv");
    buffer_append_text(&text, argv ? "" : json_string_value(job_field(job, "command")));
    for (size_t i = 0; i < json_array_size(argv) && text.size < MAX_COMMAND_BYTES; i++)
        buffer_printf(&text, "%s%s", i > 0 ? " " : "", json_string_value(json_array_get(argv, i)));
    return json_from_bytes(utf8_head(buffer_slice(&text), MAX_COMMAND_BYTES));
}

void process_entry_start(struct process_table *table, struct task *task, json_t *name,
                         struct process_spec spec)
{
    struct process_entry *entry = NEW(struct process_entry);
    *entry = (struct process_entry){
        .table = table,
        .name = json_incref(name),
        .command = summarize_command(&task->job),
        .starter = task,
        .has_terminal = spec.terminal.columns > 0,
        .attached_ms = json_int64(job_field(&task->job, "attached_ms"), 0),
    };
    spec.output_window = entry->attached_ms ? ATTACHED_WINDOW_BYTES : 0;
    entry->process = process_start(task->sandbox, &spec, &hooks, entry);
    TAILQ_INSERT_TAIL(&table->entries, entry, link);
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

json_t *process_entry_describe(const struct process_entry *entry)
{
    char started_at[TIMESTAMP_SIZE];
    timestamp_format(entry->started_at_ms, started_at);
    json_t *item =
        alloc_checked(json_pack("{sO si sO sb ss}", "process", entry->name, "pid", entry->pid, "command",
                                entry->command, "pty", entry->has_terminal, "started_at", started_at));
    process_entry_describe_state(entry, item);
    return item;
}
