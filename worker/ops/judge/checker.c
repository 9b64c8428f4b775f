/*
 * The two tasks take turns. The helper ends only where it has failed or was cancelled.
 *
 * In many languages an uncaught exception has a refusal's exit code. It may be one, as when a checker parses
 * output that is nonsense. So it counts as one unless the expected output makes the checker crash too.
 */
#include "worker/ops/judge/checker.h"

#include "common/alloc/alloc.h"
#include "common/base/utf8.h"
#include "common/json/text.h"
#include "worker/ops/steps/build.h"
#include "worker/ops/steps/code_end.h"
#include "worker/ops/steps/file_work.h"
#include "worker/ops/steps/steps.h"
#include "worker/services/languages/crash_reports.h"

#include <sys/param.h>

enum {
    CHECKER_DISK_MIB = 1024,
    MAX_OUTPUT_BYTES = 256 << 20,
    SHOWN_BYTES = 256,
    ERROR_DETAIL_BYTES = 2048,
    LAST_REFUSAL = 2,
};

static const char *const file_names[] = {"input", "output", "expected"};

static struct trial *trial_served_by(const struct task *checker)
{
    return trial_of(checker->parent);
}

static void hand_back(struct trial *trial)
{
    if (TAKE_AND_LEAVE(trial->awaits_checker, false))
        task_resume(trial->task);
}

static enum step_result step_hand_back(struct task *checker)
{
    hand_back(trial_served_by(checker));
    return STEP_WAITING;
}

static void interrupt(struct task *task)
{
    executor_cancel(trial_of(task)->checker);
}

static enum step_result hand_over(struct trial *trial, step_fn *const *steps)
{
    trial->awaits_checker = true;
    task_set_interrupt(trial->task, interrupt);
    task_call_steps(trial->checker, steps);
    task_resume(trial->checker);
    return STEP_WAITING;
}

static json_t *start_of_output(const struct result *result, size_t most)
{
    const struct output *output = result->err.total > 0 ? &result->err : &result->out;
    return json_from_bytes(utf8_head(buffer_slice(&output->head), most));
}

static bool has_verdicts_exit_code(const struct result *checker)
{
    return checker->exit_code >= 0 && checker->exit_code <= LAST_REFUSAL;
}

static void explain_failure(const struct trial *trial, struct problem *problem)
{
    const struct result *checker = &trial->checker->result;
    static const char field[] = "compare.checker";
    enum problem_code code = checker->problem.code;
    const struct result *culprit = checker->ran ? checker : checker->compile;
    if (code != PROBLEM_NONE) {
        bool is_language = code == PROBLEM_UNKNOWN_LANGUAGE || code == PROBLEM_LANGUAGE_UNAVAILABLE;
        problem_set(
            problem, is_language || !problem_is_rejection(&checker->problem) ? code : PROBLEM_CHECKER_FAILED,
            is_language ? "compare.checker.language" : field, "the checker: %s", checker->problem.message);
        return;
    }
    if (!checker->ran)
        problem_set(problem, PROBLEM_CHECKER_FAILED, field, "the checker does not compile");
    else if (checker->limit_hit != LIMIT_NONE)
        problem_set(problem, PROBLEM_CHECKER_FAILED, field, "the checker hit its %s",
                    limit_name(checker->limit_hit));
    else if (trial->checks_expected)
        problem_set(problem, PROBLEM_CHECKER_FAILED, field, "the checker crashes on the expected output too");
    else if (has_verdicts_exit_code(checker))
        problem_set(problem, PROBLEM_CHECKER_FAILED, field, "the checker has a syntax, import or name error");
    else
        problem_set(problem, PROBLEM_CHECKER_FAILED, field,
                    "the checker ended with %s %d; exit code 0 accepts, and 1 or 2 refuses",
                    checker->signal ? "signal" : "exit code",
                    checker->signal ? checker->signal : checker->exit_code);
    problem_add_detail(problem, "output", start_of_output(culprit, ERROR_DETAIL_BYTES));
}

/* If the job's task is busy meanwhile, it finds the problem before its next step. */
static void on_checker_ended(struct task *checker)
{
    struct trial *trial = trial_served_by(checker);
    struct task *task = trial->task;
    if (!task->cancelled && !trial->is_over && task->result.problem.code == PROBLEM_NONE) {
        explain_failure(trial, &task->result.problem);
        if (trial_case(trial)->ran) {
            trial_case(trial)->status = STATUS_ERROR;
            problem_add_detail(&task->result.problem, "case", json_integer((json_int_t)trial->index));
        }
    }
    hand_back(trial);
}

/* It has the default limits but for the disk, and no GPU, since the job may hold the only one. */
static enum step_result step_plan_sandbox(struct task *checker)
{
    struct executor *executor = checker->executor;
    checker->allocation =
        allocation_plan(executor, &checker->job, checker->language, &checker->result.problem);
    if (!checker->allocation)
        return STEP_DONE;
    checker->allocation->gpus = 0;
    /* On a volume, the code and other checkers would have its files too. */
    checker->allocation->environment.workdir = arena_workdir(checker);
    checker->allocation->limits.of[LIMIT_DISK_MIB] = checker->job.limits.of[LIMIT_DISK_MIB] =
        MIN(CHECKER_DISK_MIB, executor->ceilings.of[LIMIT_DISK_MIB]);
    return STEP_DONE;
}

enum step_result step_start_checker(struct task *task)
{
    static step_fn *const steps[] = {step_choose_language, step_plan_sandbox, step_open_sandbox,
                                     step_build,           step_hand_back,    NULL};
    json_t *program = json_member(job_field(&task->job, "compare"), "checker");
    if (!program)
        return STEP_DONE;
    struct job job = {
        .source = task->job.source,
        .document = json_incref(program),
        .op = task->job.op,
        .id = task->job.id,
        .tenant = task->job.tenant,
        .limits = limits_from_json(NULL),
    };
    trial_of(task)->checker = task_new_child(task, &job, on_checker_ended);
    return hand_over(trial_of(task), steps);
}

void checker_keep_output(struct trial *trial, struct slice bytes)
{
    trial->has_too_much_output = trial->has_too_much_output ||
                                 trial->output.size + (int64_t)bytes.size > MAX_OUTPUT_BYTES ||
                                 !content_grow(trial->task, &trial->output, bytes);
}

static void on_file_written(void *context, const struct file_answer *answer)
{
    struct task *checker = context;
    file_accept(checker, answer->number, NULL, file_names[file_work_of(checker)->written++]);
    task_resume(checker);
}

static enum step_result step_write_next_file(struct task *checker)
{
    const struct trial *trial = trial_served_by(checker);
    const struct content *contents[] = {&job_input_of(trial->task)->content,
                                        trial->checks_expected ? &trial->expected : &trial->output,
                                        &trial->expected};
    size_t index = file_work_of(checker)->written;
    const struct file_request request = {
        .arguments = FILE_ARGUMENTS(FILE_REPLACE, file_names[index], "", FILE_NUMBER(contents[index]->size)),
        .max_answer = sizeof(struct file_facts),
    };
    content_send(contents[index], checker->sandbox, request, on_file_written, checker);
    return STEP_WAITING;
}

static step_fn step_check;

static enum step_result step_write_and_check(struct task *checker)
{
    static step_fn *const steps[] = {step_write_next_file, step_write_next_file, step_write_next_file,
                                     step_check, NULL};
    file_work_of(checker)->written = 0;
    return task_call_steps(checker, steps);
}

/* An allocation can be refused for a number in the output, so that is an exception like any other. */
static void take_verdict(struct trial *trial, enum crash_cause crash)
{
    struct task *checker = trial->checker;
    if (crash == CRASH_INVALID_CODE || (crash != CRASH_NONE && trial->checks_expected)) {
        task_stop(checker);
    } else if (crash != CRASH_NONE && trial->has_expected) {
        trial->checks_expected = true;
        step_write_and_check(checker);
    } else {
        bool accepts = checker->result.exit_code == 0 && crash == CRASH_NONE && !trial->checks_expected;
        trial_case(trial)->status = accepts ? STATUS_OK : STATUS_WRONG_ANSWER;
    }
}

static void on_check_end(void *context, struct program_end *end)
{
    struct task *checker = context;
    struct trial *trial = trial_served_by(checker);
    struct result *result = &checker->result;
    bool was_stopped = end->cancelled || end->limit_hit != LIMIT_NONE;
    output_release(&result->out);
    output_release(&result->err);
    bool has_verdict = task_take_code_end(checker, checker->language->run, end, result) && !was_stopped &&
                       has_verdicts_exit_code(result);
    if (!trial->checks_expected && result->out.total + result->err.total > 0)
        result_add_extra(trial_case(trial), "checker_output", start_of_output(result, SHOWN_BYTES));
    if (!has_verdict)
        task_stop(checker);
    else
        take_verdict(
            trial, result->limit_hit != LIMIT_NONE
                       ? CRASH_OUT_OF_MEMORY
                       : crash_cause_of(checker->language->crash_rules, result->exit_code, 0, &result->err));
    task_resume(checker);
}

static enum step_result step_check(struct task *checker)
{
    AUTO_JSON json_t *args = json_pack("[sss]", file_names[0], file_names[1], file_names[2]);
    return task_run_code(checker, args, NULL, on_check_end);
}

enum step_result step_ask_checker(struct task *task)
{
    static step_fn *const check_steps[] = {step_write_and_check, step_hand_back, NULL};
    struct trial *trial = trial_of(task);
    struct result *one = trial_case(trial);
    if (!trial->checker || one->status != STATUS_CANCELLED)
        return STEP_DONE;
    if (trial->has_too_much_output) {
        one->status = STATUS_WRONG_ANSWER;
        return STEP_DONE;
    }
    if (task_has_ended(trial->checker)) {
        /* Its sandbox has just died, and on_checker_ended() is due. */
        trial->awaits_checker = true;
        return STEP_WAITING;
    }
    trial->checks_expected = false;
    return hand_over(trial, check_steps);
}
