#include "worker/ops/judge/judge.h"

#include "common/alloc/alloc.h"
#include "common/json/text.h"
#include "worker/ops/judge/case_sandbox.h"
#include "worker/ops/judge/checker.h"
#include "worker/ops/judge/judging.h"
#include "worker/ops/steps/build.h"
#include "worker/ops/steps/program.h"
#include "worker/services/languages/catalog/crash_reports.h"

static const json_t *case_of(struct task *task)
{
    return json_array_get(job_field(&task->job, "cases"), judging_of(task)->index);
}

static enum step_result step_begin(struct task *task)
{
    struct result *result = &task->result;
    if (task->language->needs_display) {
        task_fail(task, PROBLEM_INVALID_JOB, "cases",
                  "%s runs on its session's desktop, so it cannot have cases", task->language->name);
        return STEP_DONE;
    }
    judging_of(task); /* from now on, its release marks a task that was cancelled */
    result->case_count = json_array_size(job_field(&task->job, "cases"));
    result->cases = alloc_zeroed(result->case_count, sizeof *result->cases);
    for (size_t i = 0; i < result->case_count; i++)
        result->cases[i].status = STATUS_SKIPPED;
    return STEP_DONE;
}

static enum step_result load(struct task *task, enum content_form form, struct content *content)
{
    AUTO_FREE char *path = alloc_printf("cases.%zu", judging_of(task)->index);
    return content_load(task, case_of(task), form, path, content, task_resume);
}

static enum step_result step_load_case_input(struct task *task)
{
    if (content_is_given(case_of(task), CONTENT_OF_STDIN))
        return load(task, CONTENT_OF_STDIN, &job_input_of(task)->content);
    return step_load_input(task);
}

static enum step_result step_load_expected(struct task *task)
{
    struct judging *judging = judging_of(task);
    judging->has_expected = content_is_given(case_of(task), CONTENT_OF_EXPECTED);
    return load(task, CONTENT_OF_EXPECTED, &judging->expected);
}

static struct slice read_expected(void *context, uint64_t offset)
{
    struct judging *judging = context;
    const struct content *expected = &judging->expected;
    if (offset >= (uint64_t)expected->size)
        return (struct slice){0};
    if (!expected->is_file)
        return slice_skip(expected->bytes, offset);
    ssize_t got = pread(expected->fd, judging->window, sizeof judging->window, (off_t)offset);
    if (got > 0)
        return (struct slice){judging->window, (size_t)got};
    task_fail(judging->task, PROBLEM_RUNTIME_FAILURE, NULL, "cannot read the expected output of case %zu",
              judging->index);
    return (struct slice){0};
}

static struct comparer comparer_for(struct judging *judging)
{
    const json_t *compare = job_field(&judging->task->job, "compare"),
                 *tolerance = json_member(compare, "float");
    return (struct comparer){
        .mode = tolerance                                 ? COMPARE_FLOAT
                : slice_is(json_slice(compare), "exact")  ? COMPARE_EXACT
                : slice_is(json_slice(compare), "tokens") ? COMPARE_TOKENS
                                                          : COMPARE_TRIM,
        .tolerance = json_number_value(tolerance),
        .expected = read_expected,
        .context = judging,
    };
}

static void on_output(void *context, bool is_stderr, struct slice bytes)
{
    struct task *task = context;
    struct judging *judging = judging_of(task);
    task_show_output(task, is_stderr, bytes);
    if (is_stderr)
        return;
    if (judging->checker)
        checker_keep_output(judging, bytes);
    else if (judging->has_expected)
        comparer_add(&judging->comparer, bytes);
}

/* The job has the ending of its first case that is not ok, else of its last, and the usage of them all. */
static void show_in_job(struct result *job, const struct result *one)
{
    if (job->ran)
        usage_add(&job->usage, &one->usage);
    else
        job->usage = one->usage;
    job->ran = true;
    job->limits_reached |= one->limits_reached;
    if (job->status != STATUS_OK)
        return;
    job->exit_code = one->exit_code;
    job->signal = one->signal;
    job->limit_hit = one->limit_hit;
    output_release(&job->out);
    output_release(&job->err);
    job->out = output_copy(&one->out);
    job->err = output_copy(&one->err);
}

static void on_case_end(void *context, struct program_end *end)
{
    struct task *task = context;
    struct judging *judging = judging_of(task);
    struct result *one = judging_case(judging);
    if (task_take_code_end(task, task->language->run, end, one))
        show_in_job(&task->result, one);
    if (one->status == STATUS_OK && !judging->checker && judging->has_expected &&
        !comparer_accepts(&judging->comparer))
        one->status = STATUS_WRONG_ANSWER;
    /* The case has no verdict yet, and may never get one. */
    if (one->status == STATUS_OK && (judging->checker || task_has_problem(task)))
        one->status = task_has_problem(task) ? STATUS_ERROR : STATUS_CANCELLED;
    task_resume(task);
}

static enum step_result step_run_case(struct task *task)
{
    struct judging *judging = judging_of(task);
    judging->comparer = comparer_for(judging);
    content_release(&judging->output);
    judging->has_too_much_output = false;
    const json_t *args = json_member(case_of(task), "args");
    return task_run_code(task, args ? args : job_field(&task->job, "args"),
                         judging->checker || judging->has_expected ? on_output : NULL, on_case_end);
}

static enum step_result step_explain_wrong_answer(struct task *task)
{
    struct result *one = judging_case(judging_of(task));
    /* A program that ignores a failed system call goes on to print a wrong answer. */
    if (one->status == STATUS_WRONG_ANSWER && sandbox_was_starved(task->sandbox)) {
        one->status = STATUS_ERROR;
        task_fail_for_memory(task, "a case's answer was wrong while the worker had run out of memory");
    }
    /* Java exits with 0 after a thread has died, and contestants start one to get a larger stack. */
    if (one->status != STATUS_WRONG_ANSWER || crash_cause_of(task->language->crash_rules, one->exit_code,
                                                             one->signal, &one->err) != CRASH_OUT_OF_MEMORY)
        return STEP_DONE;
    one->status = STATUS_OUT_OF_MEMORY;
    one->limit_hit = LIMIT_MEMORY_MIB;
    if (task->result.status == STATUS_OK)
        task->result.limit_hit = LIMIT_MEMORY_MIB;
    return STEP_DONE;
}

static step_fn step_end_case;

static step_fn *const case_steps[] = {
    step_renew_case_sandbox, step_load_case_input,      step_load_expected, step_run_case,
    step_ask_checker,        step_explain_wrong_answer, step_end_case,      NULL,
};

static enum step_result step_end_case(struct task *task)
{
    struct judging *judging = judging_of(task);
    struct result *result = &task->result;
    if (result->status == STATUS_OK)
        result->status = judging_case(judging)->status;
    result_shed_cases(result, (size_t)task->executor->settings->max_record_bytes);
    judging->is_over = ++judging->index == result->case_count ||
                       (result->status != STATUS_OK && job_is_true(&task->job, "stop_on_failure"));
    return judging->is_over ? STEP_DONE : task_call_steps(task, case_steps);
}

static enum step_result step_run_cases(struct task *task)
{
    return task_call_steps(task, case_steps);
}

/* The last request to a session's sandbox comes before others are opened, whose loss would cut it short. */
step_fn *const judge_steps[] = {
    step_begin,         step_build, step_open_case_sandbox, step_start_checker, step_run_cases,
    step_collect_files, NULL};
