/*
 * The interpreter's driver writes a line when it is ready, when it has taken the cell, and when the cell has
 * ended. So an interpreter's start does not count against the cell, and an interpreter that died just before
 * a cell came is known not to have run it.
 */
#include "worker/ops/contexts/cell.h"

#include "common/alloc/alloc.h"
#include "common/base/utf8.h"
#include "common/json/text.h"
#include "worker/ops/contexts/cell_text.h"
#include "worker/ops/contexts/context.h"
#include "worker/ops/steps/content.h"
#include "worker/ops/steps/program.h"

#include <signal.h>

enum {
    START_TIMEOUT_MS = 60000,
    SIGNAL_INTERVAL_MS = 500,
};

enum cell_state {
    CELL_STARTING,
    CELL_SENT,
    CELL_RUNNING,
    CELL_MEASURING,
    CELL_KILLED,
};

/* To stop a cell, its own processes get these signals in turn. The interpreter gets SIGINT each time. */
static const int stop_signals[] = {SIGINT, SIGINT, SIGKILL, SIGKILL, SIGKILL};

/* A part of the task. */
struct cell {
    struct task *task;
    struct context *context;
    enum cell_state state;
    bool has_new_interpreter, was_reset;
    struct buffer line;
    json_t *reply;
    struct trigger *timer;
    size_t signals_sent;
    struct program_end end;
};

static const struct process_hooks hooks;

static void release_cell(void *part)
{
    struct cell *cell = part;
    if (cell->context)
        cell->context->cell = NULL;
    trigger_destroy(cell->timer);
    buffer_release(&cell->line);
    json_decref(cell->reply);
    output_release(&cell->end.out);
    output_release(&cell->end.err);
    *cell = (struct cell){0};
}

static struct cell_room room_of(const struct task *task)
{
    return cell_room_of(task_result_room(task), task->limits.of[LIMIT_OUTPUT_BYTES]);
}

static bool is_interrupted(const struct cell *cell)
{
    return cell->end.cancelled || cell->end.limit_hit != LIMIT_NONE;
}

/* A driver's reply says what ended the cell, so stderr is searched for that only if there is no reply. */
static bool take_end(struct cell *cell)
{
    struct task *task = cell->task;
    if (!cell->reply)
        return task_take_code_end(task, cell->context->language->interpreter.run, &cell->end, &task->result);
    cell->end.lacked_memory |=
        cell->end.exit_code != 0 && !cell->end.cancelled && sandbox_was_starved(task->sandbox);
    if (!task_may_take_end(task, &cell->end))
        return false;
    if (!is_interrupted(cell) && json_is_true(json_member(cell->reply, "out_of_memory")))
        cell->end.limit_hit = LIMIT_MEMORY_MIB;
    result_take_end(&task->result, &cell->end);
    return true;
}

static void finish(struct cell *cell)
{
    struct task *task = cell->task;
    struct context *context = cell->context;
    if (take_end(cell)) {
        cell_reply_add_texts(cell->reply, room_of(task), &task->result);
        cell_reply_add_figures(cell->reply, &task->result);
    }
    if (cell->was_reset)
        result_add_extra(&task->result, "context_reset", json_true());
    release_cell(cell);
    if (!context->process)
        context_destroy(context);
    job_input_of(task)->write = NULL;
    job_input_of(task)->has_ended = true;
    task_resume(task);
}

static void start_interpreter(struct cell *cell)
{
    cell->state = CELL_STARTING;
    cell->has_new_interpreter = true;
    buffer_release(&cell->line);
    context_start(cell->context, cell->task, &hooks);
    trigger_after(cell->timer, START_TIMEOUT_MS);
}

static void write_input(struct process *process, const struct content *input)
{
    if (input->is_file)
        process_write_file(process, &(struct input_file){input->fd, (uint64_t)input->size});
    else if (input->size > 0)
        process_write(process, input->bytes);
    process_close_input(process);
}

static size_t write_stdin(struct task *task, struct slice bytes, bool closes)
{
    const struct context *context = context_of(task);
    if (context->cell->state != CELL_RUNNING)
        return 0;
    process_write(context->process, bytes);
    if (closes)
        process_close_input(context->process);
    return process_pending_input(context->process);
}

static void send_cell(struct cell *cell)
{
    struct task *task = cell->task;
    struct context *context = cell->context;
    const char *path = sandbox_path_prefix(task->sandbox);
    AUTO_BUFFER struct buffer text = {0};
    const struct cell_request request = {
        .number = ++context->cell_count,
        .code = utf8_skip_byte_order_mark(job_slice(&task->job, "code")),
        .workdir = task->allocation->options.workdir,
        .cwd = job_string(&task->job, "cwd"),
        .new_path = path + context->known_path_size,
        .args = job_field(&task->job, "args"),
        .env = job_field(&task->job, "env"),
        .room = room_of(task),
    };
    cell_request_append(&text, &request);
    alloc_require(!text.failed);
    context->known_path_size = strlen(path);

    cell->state = CELL_SENT;
    trigger_cancel(cell->timer);
    task->result.setup_ms = task_age_ms(task);
    process_watch(context->process, &task->limits);
    if (!job_input_of(task)->is_streamed)
        write_input(context->process, &job_input_of(task)->content);
    process_write_control(context->process, buffer_slice(&text));
}

static void kill_interpreter(struct cell *cell)
{
    cell->state = CELL_KILLED;
    trigger_cancel(cell->timer);
    process_signal(cell->context->process, SIGKILL, REACH_TREE);
}

static void send_next_signal(void *context)
{
    struct cell *cell = context;
    if (!is_interrupted(cell))
        cell->end.limit_hit = LIMIT_TIMEOUT_MS;
    if (cell->state == CELL_STARTING || cell->signals_sent == LENGTH_OF(stop_signals)) {
        kill_interpreter(cell);
        return;
    }
    /* The interpreter is signalled first, or it might go on with its next command once its child is dead. */
    process_signal(cell->context->process, SIGINT, REACH_MAIN);
    process_signal(cell->context->process, stop_signals[cell->signals_sent++], REACH_SINCE_WATCH);
    trigger_after(cell->timer, SIGNAL_INTERVAL_MS);
}

static bool can_be_interrupted(const struct cell *cell)
{
    return cell && cell->state < CELL_MEASURING && !is_interrupted(cell);
}

static void on_alarm(void *context, enum limit limit)
{
    struct cell *cell = ((struct context *)context)->cell;
    if (can_be_interrupted(cell)) {
        cell->end.limit_hit = limit;
        send_next_signal(cell);
    }
}

static void on_cancel(struct task *task)
{
    struct cell *cell = context_of(task)->cell;
    if (can_be_interrupted(cell)) {
        cell->end.cancelled = true;
        send_next_signal(cell);
    }
}

static void take_line(struct cell *cell)
{
    struct process *process = cell->context->process;
    if (cell->state == CELL_STARTING) {
        send_cell(cell);
    } else if (cell->state == CELL_SENT) {
        cell->state = CELL_RUNNING;
        if (job_input_of(cell->task)->is_streamed)
            job_input_of(cell->task)->write = write_stdin;
    } else if ((cell->reply = cell_reply_parse(buffer_slice(&cell->line)))) {
        cell->state = CELL_MEASURING;
        trigger_cancel(cell->timer);
        if (is_interrupted(cell))
            process_signal(process, SIGKILL, REACH_SINCE_WATCH);
        process_unwatch(process);
    } else {
        kill_interpreter(cell);
    }
    buffer_release(&cell->line);
}

static void take_control(struct cell *cell, struct slice bytes)
{
    while (bytes.size > 0 && cell->state < CELL_MEASURING) {
        const char *end = memchr(bytes.data, '\n', bytes.size);
        size_t size = end ? (size_t)(end - bytes.data) + 1 : bytes.size;
        buffer_append(&cell->line, bytes.data, size);
        bytes = slice_skip(bytes, size);
        if (cell->line.failed || cell->line.size > CELL_MAX_REPLY_BYTES)
            kill_interpreter(cell);
        else if (end)
            take_line(cell);
    }
}

/* Output that comes between cells is dropped. */
static void on_output(void *context, enum process_stream stream, struct slice bytes)
{
    struct cell *cell = ((struct context *)context)->cell;
    if (cell && stream == PROCESS_CONTROL) {
        take_control(cell, bytes);
    } else if (cell) {
        bool is_stderr = stream == PROCESS_STDERR;
        output_append(is_stderr ? &cell->end.err : &cell->end.out, bytes.data, bytes.size);
        task_show_output(cell->task, is_stderr, bytes);
    }
}

static void on_measured(void *context, const struct usage *usage, unsigned reached_limits)
{
    struct cell *cell = ((struct context *)context)->cell;
    if (!cell || cell->state != CELL_MEASURING)
        return;
    struct error bad_cwd;
    int number = (int)json_int64(json_member(cell->reply, "bad_cwd"), 0);
    if (number) {
        error_set(&bad_cwd, number, "%s", strerror(number));
        cell->end.bad_cwd = &bad_cwd;
    }
    cell->end.usage = *usage;
    cell->end.reached_limits = reached_limits;
    cell->end.signal = is_interrupted(cell) ? SIGINT : 0;
    cell->end.exit_code =
        cell->end.signal ? -1 : (uint8_t)json_int64(json_member(cell->reply, "exit_code"), 1);
    finish(cell);
}

static void on_ended(void *hook_context, struct program_end *end)
{
    struct context *context = hook_context;
    struct cell *cell = context->cell;
    process_release(TAKE_PTR(context->process));
    if (!cell)
        return;
    cell->was_reset |= !end->no_room && !end->not_found;
    if (cell->state == CELL_SENT && !cell->has_new_interpreter && !is_interrupted(cell)) {
        start_interpreter(cell);
        return;
    }
    struct program_end own = cell->end;
    cell->end = *end;
    cell->end.out = own.out;
    cell->end.err = own.err;
    cell->end.cancelled = own.cancelled;
    cell->end.limit_hit = own.limit_hit != LIMIT_NONE ? own.limit_hit : end->limit_hit;
    finish(cell);
}

static const struct process_hooks hooks = {
    .output = on_output,
    .alarm = on_alarm,
    .measured = on_measured,
    .ended = on_ended,
};

enum step_result step_run_cell(struct task *task)
{
    static const struct part_kind kind = {sizeof(struct cell), release_cell};
    struct context *context = context_of(task);
    struct cell *cell = context->cell = parts_get(&task->parts, &kind);
    size_t output_bytes = (size_t)task->limits.of[LIMIT_OUTPUT_BYTES];
    *cell = (struct cell){
        .task = task,
        .context = context,
        .was_reset = !context->process && context->cell_count > 0,
        .timer = trigger_new(task->executor->base, send_next_signal, cell),
        .end = {.limit_hit = LIMIT_NONE, .out.limit = output_bytes, .err.limit = output_bytes},
    };
    task_set_interrupt(task, on_cancel);
    if (context->process)
        send_cell(cell);
    else
        start_interpreter(cell);
    return STEP_WAITING;
}
