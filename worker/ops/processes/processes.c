/* process.*. All but process.start are concurrent operations, which do not hold the session. */
#include "common/alloc/alloc.h"
#include "common/json/text.h"
#include "common/protocol/validation/job_shapes.h"
#include "worker/ops/processes/table.h"
#include "worker/ops/steps/content.h"
#include "worker/ops/steps/file_work.h"
#include "worker/ops/steps/program.h"

#include <signal.h>
#include <sys/param.h>

enum {
    DEFAULT_COLUMNS = 80,
    DEFAULT_ROWS = 24,

    MAX_PENDING_INPUT = 8 << 20,
    MAX_SESSION_PENDING_INPUT = 16 << 20,
    ATTACHED_PENDING_INPUT = 256 << 10, /* above this, a write's result waits */
    MAX_WRITE_WAIT_MS = 60000,
    MAX_EARLY_WRITES = 64, /* that wait for one job's program to start */
    EARLY_WRITE_RECHECK_MS = 10,

    MAX_PAGE_ROOM = 1 << 20,
    PAGE_MEMBERS_BYTES = 2048, /* all of a read's data but the output */
};

static struct window_size window_of(const json_t *pty)
{
    return (struct window_size){(uint16_t)json_int64(json_member(pty, "cols"), DEFAULT_COLUMNS),
                                (uint16_t)json_int64(json_member(pty, "rows"), DEFAULT_ROWS)};
}

static enum step_result step_start(struct task *task)
{
    const json_t *pty = job_field(&task->job, "pty");
    AUTO_STRING_LIST struct string_list argv = {0}, env = {0};
    if (pty)
        string_list_add(&env, "TERM=xterm-256color");
    task_add_command(task, &argv, &env);
    const struct process_spec spec = {
        .argv = string_list_items(&argv),
        .env = string_list_items(&env),
        .cwd = job_string(&task->job, "cwd"),
        .terminal = pty ? window_of(pty) : (struct window_size){0},
    };
    return process_table_start(task, spec);
}

/* `pending` is how many bytes of earlier input the process has not read. */
static bool accepts_input(struct task *task, bool is_closed, size_t pending, bool is_session_full)
{
    if (is_closed)
        return task_fail(task, PROBLEM_NOT_ALLOWED, "process", "the process's input has been closed");
    if (pending < MAX_PENDING_INPUT && !is_session_full)
        return true;
    return task_fail(task, PROBLEM_LIMIT_EXCEEDED, "stdin",
                     "the process has yet to read %zu bytes of earlier input, so none of this was written",
                     pending);
}

static bool may_write(struct task *task, const struct process_entry *entry)
{
    if (!entry->process)
        return task_fail(task, PROBLEM_NOT_ALLOWED, "process", "the process has ended");
    size_t pending = process_pending_input(entry->process);
    return accepts_input(task, entry->input_closed, pending,
                         pending > 0 &&
                             process_table_pending_input(entry->table) >= MAX_SESSION_PENDING_INPUT);
}

static int64_t ms_left(const struct task *task, int64_t wait_ms)
{
    return wait_ms - (int64_t)task_age_ms(task);
}

/*
 * Finds the earlier job whose `stdin_process` the write names, unless its program has ended. That job may not
 * hold the session yet. `earlier_writes` counts the writes that came before this one and still wait for it.
 */
static struct task *find_reading_job(const struct task *write, size_t *earlier_writes)
{
    const json_t *name = job_field(&write->job, "process");
    struct task *reader = NULL;
    for (struct task *other = NULL; (other = tasks_next(write->executor, other)) != write;) {
        const struct job *job = &other->job;
        if (task_has_ended(other) || !slice_equal(job->session, write->job.session) ||
            !slice_equal(job_tenant(job), job_tenant(&write->job)) ||
            other->assignment.epoch != write->assignment.epoch)
            continue;
        if (json_equal(job_field(job, "stdin_process"), name))
            reader = other;
        else if (reader && job->op == write->job.op && json_equal(job_field(job, "process"), name))
            ++*earlier_writes;
    }
    return reader && !job_input_of(reader)->has_ended ? reader : NULL;
}

static void report_pending(struct task *task, size_t pending)
{
    task->result.data = alloc_checked(json_pack("{sI}", "pending_bytes", (json_int_t)pending));
}

static void write_to_job(struct task *task, struct task *reader, struct slice bytes)
{
    struct job_input *input = job_input_of(reader);
    size_t pending = input->write(reader, (struct slice){0}, false);
    bool closes = job_is_true(&task->job, "close") && !input->is_closed;
    if (bytes.size == 0 || accepts_input(task, input->is_closed, pending, false)) {
        input->is_closed |= closes;
        report_pending(task, input->write(reader, bytes, closes));
    }
    tasks_wake(task->executor, reader); /* the writes that wait behind this one */
    task_stop(task);
}

static enum step_result step_write(struct task *task)
{
    /* A write waits for a job's program to start, and then keeps its place among the other writes. */
    size_t earlier_writes = 0;
    struct task *reader = find_reading_job(task, &earlier_writes);
    bool has_started = reader && job_input_of(reader)->write;
    if (reader && (has_started ? earlier_writes > 0 : ms_left(task, MAX_WRITE_WAIT_MS) > 0)) {
        if (has_started || earlier_writes < MAX_EARLY_WRITES)
            return task_retry_on(task, reader, EARLY_WRITE_RECHECK_MS);
        task_fail(task, PROBLEM_LIMIT_EXCEEDED, "process",
                  "too many writes wait for the job's program to start");
        return STEP_DONE;
    }

    /* A write cannot name a blob or a URL, so loading its input never waits. */
    CLEANUP(content_release) struct content input = {0};
    content_load(task, task->job.document, CONTENT_OF_STDIN, "", &input, NULL);
    if (has_started)
        write_to_job(task, reader, input.bytes);
    struct process_entry *entry = has_started ? NULL : process_table_find(task);
    if (!entry)
        return STEP_DONE;
    if (input.bytes.size > 0) {
        if (!may_write(task, entry))
            return STEP_DONE;
        process_write(entry->process, input.bytes);
    }
    if (job_is_true(&task->job, "close") && entry->process && !entry->input_closed) {
        process_close_input(entry->process);
        entry->input_closed = !entry->has_terminal;
    }
    return STEP_DONE;
}

static enum step_result step_await_room(struct task *task)
{
    struct process_entry *entry = process_table_find(task);
    if (!entry)
        return STEP_DONE;
    size_t pending = entry->process ? process_pending_input(entry->process) : 0;
    int64_t left_ms = ms_left(task, MAX_WRITE_WAIT_MS);
    if (entry->attached_ms && pending > ATTACHED_PENDING_INPUT && left_ms > 0 &&
        process_waiters_have_room(&entry->table->waiters, task))
        return process_waiters_add(&entry->table->waiters, task, entry, CHANGE_OF_INPUT, left_ms);
    report_pending(task, pending);
    return STEP_DONE;
}

static void answer_read(struct task *task, const struct process_entry *entry, const struct scrollback *output,
                        uint64_t offset)
{
    size_t room = MIN(file_data_room(task) - PAGE_MEMBERS_BYTES, MAX_PAGE_ROOM);
    CLEANUP(scrollback_page_release)
    struct scrollback_page page = scrollback_read(output, offset, room, entry->process != NULL);
    task->result.data = alloc_checked(
        json_pack("{so so sI sI sb}", "output", json_from_bytes(buffer_slice(&page.text)), "output_base64",
                  json_base64(buffer_slice(&page.bytes)), "offset", (json_int_t)page.next, "dropped_bytes",
                  (json_int_t)page.dropped, "eof", !entry->process && page.next == output->end));
    process_entry_describe_state(entry, task->result.data);
}

static enum step_result step_read(struct task *task)
{
    struct process_entry *entry = process_table_find(task);
    if (!entry)
        return STEP_DONE;
    enum process_stream stream =
        slice_is(job_slice(&task->job, "stream"), "stderr") ? PROCESS_STDERR : PROCESS_STDOUT;
    const struct scrollback *output = &entry->output[stream];
    uint64_t offset = MIN((uint64_t)job_int64(&task->job, "offset", 0), output->end);
    process_entry_note_read(entry, stream, offset);

    int64_t left_ms = ms_left(task, job_int64(&task->job, "wait_ms", 0));
    if (offset < output->end || !entry->process || left_ms <= 0)
        answer_read(task, entry, output, offset);
    else if (process_waiters_have_room(&entry->table->waiters, task))
        return process_waiters_add(&entry->table->waiters, task, entry, (enum process_change)stream, left_ms);
    else
        task_fail(task, PROBLEM_LIMIT_EXCEEDED, "wait_ms", "too many reads are waiting in this session");
    return STEP_DONE;
}

static enum step_result step_resize(struct task *task)
{
    const struct process_entry *entry = process_table_find(task);
    if (entry && !entry->has_terminal)
        task_fail(task, PROBLEM_INVALID_JOB, "pty", "the process was started without a pty");
    else if (entry && entry->process)
        process_resize(entry->process, window_of(job_field(&task->job, "pty")));
    return STEP_DONE;
}

static enum step_result step_signal(struct task *task)
{
    const struct process_entry *entry = process_table_find(task);
    const json_t *signal = job_field(&task->job, "signal");
    if (entry && entry->process)
        process_signal(entry->process, signal ? signal_from_json(signal) : SIGTERM, REACH_TREE);
    return STEP_DONE;
}

static enum step_result step_list(struct task *task)
{
    const struct session *session = task_find_session(task);
    if (session)
        task->result.data = alloc_checked(json_pack("{so}", "processes", process_table_describe(session)));
    return STEP_DONE;
}

step_fn *const process_start_handler[] = {step_check_limits, step_open_sandbox, step_apply_limits, step_start,
                                          NULL};
step_fn *const process_write_handler[] = {step_write, step_await_room, NULL};
step_fn *const process_read_handler[] = {step_read, NULL};
step_fn *const process_resize_handler[] = {step_resize, step_list, NULL};
step_fn *const process_signal_handler[] = {step_signal, step_list, NULL};
step_fn *const process_list_handler[] = {step_list, NULL};
