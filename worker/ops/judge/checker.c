/*
 * The job's task and the checker's take turns. The checker's ends only if it has failed or was cancelled.
 *
 * In many languages an uncaught exception has the exit code of a wrong answer, and it may mean one, as when a
 * checker parses output that is nonsense. So it counts as one unless the expected output makes the checker
 * crash too.
 */
#include "worker/ops/judge/checker.h"

#include "common/base/utf8.h"
#include "common/json/text.h"
#include "worker/ops/judge/case_sandbox.h"
#include "worker/ops/steps/build.h"
#include "worker/ops/steps/file_work.h"
#include "worker/ops/steps/program.h"
#include "worker/ops/steps/steps.h"
#include "worker/services/languages/catalog/crash_reports.h"

#include <sys/param.h>

enum {
    CHECKER_DISK_MIB = 1024,
    MAX_OUTPUT_BYTES = 256 << 20,
    SHOWN_BYTES = 256,
    ERROR_DETAIL_BYTES = 2048,
    LAST_VERDICT_CODE = 2,
};

static const char *const file_names[] = {"input", "output", "expected"};

static struct judging *judging_served_by(const struct task *checker)
{
    return judging_of(checker->parent);
}

static void resume_job(struct judging *judging)
{
    if (TAKE_AND_LEAVE(judging->awaits_checker, false))
        task_resume(judging->task);
}

static enum step_result step_resume_job(struct task *checker)
{
    resume_job(judging_served_by(checker));
    return STEP_WAITING;
}

static void interrupt(struct task *task)
{
    task_cancel(judging_of(task)->checker);
}

static enum step_result run_checker(struct judging *judging, step_fn *const *steps)
{
    judging->awaits_checker = true;
    task_set_interrupt(judging->task, interrupt);
    task_call_steps(judging->checker, steps);
    task_resume(judging->checker);
    return STEP_WAITING;
}

static json_t *start_of_output(const struct result *result, size_t most)
{
    const struct output *output = result->err.total > 0 ? &result->err : &result->out;
    return json_from_bytes(utf8_head(buffer_slice(&output->head), most));
}

static bool has_verdicts_exit_code(const struct result *checker)
{
    return checker->exit_code >= 0 && checker->exit_code <= LAST_VERDICT_CODE;
}

static void explain_failure(const struct judging *judging, struct problem *problem)
{
    const struct result *checker = &judging->checker->result;
    static const char field[] = "compare.checker";
    enum problem_code code = checker->problem.code;
    const struct result *failed = checker->ran ? checker : checker->compile;
    if (code != PROBLEM_NONE) {
        bool is_language = code == PROBLEM_UNKNOWN_LANGUAGE || code == PROBLEM_LANGUAGE_UNAVAILABLE;
        problem_set(
            problem, is_language || !problem_is_rejection(&checker->problem) ? code : PROBLEM_CHECKER_FAILED,
            is_language ? "compare.checker.language" : field, "the checker: %s", checker->problem.message);
        if (problem_blames_worker_memory(&checker->problem))
            problem_blame_worker_memory(problem);
        return;
    }
    if (!checker->ran)
        problem_set(problem, PROBLEM_CHECKER_FAILED, field, "the checker does not compile");
    else if (checker->limit_hit != LIMIT_NONE)
        problem_set(problem, PROBLEM_CHECKER_FAILED, field, "the checker hit its %s",
                    limit_name(checker->limit_hit));
    else if (judging->checks_expected)
        problem_set(problem, PROBLEM_CHECKER_FAILED, field, "the checker crashes on the expected output too");
    else if (has_verdicts_exit_code(checker))
        problem_set(problem, PROBLEM_CHECKER_FAILED, field, "the checker has a syntax, import or name error");
    else
        problem_set(problem, PROBLEM_CHECKER_FAILED, field,
                    "the checker ended with %s %d; exit code 0 accepts, and 1 or 2 refuses",
                    checker->signal ? "signal" : "exit code",
                    checker->signal ? checker->signal : checker->exit_code);
    problem_add_detail(problem, "output", start_of_output(failed, ERROR_DETAIL_BYTES));
}

/* If the job's task is busy meanwhile, it finds the problem before its next step. */
static void on_checker_ended(struct task *checker)
{
    struct judging *judging = judging_served_by(checker);
    struct task *task = judging->task;
    if (!task->cancelled && !judging->is_over && !task_has_problem(task)) {
        explain_failure(judging, &task->result.problem);
        if (judging_case(judging)->ran) {
            judging_case(judging)->status = STATUS_ERROR;
            task_add_detail(task, "case", json_integer((json_int_t)judging->index));
        }
    }
    resume_job(judging);
}

/* The checker has the default limits but for the disk, and no GPU, since the job may hold the only one. */
static enum step_result step_plan_sandbox(struct task *checker)
{
    struct executor *executor = checker->executor;
    checker->allocation =
        allocation_plan(executor, &checker->job, checker->language, &checker->result.problem);
    if (!checker->allocation)
        return STEP_DONE;
    checker->allocation->gpus = 0;
    /* On a volume, the job's code and other checkers could reach the checker's files. */
    checker->allocation->options.workdir = case_workdir(checker);
    checker->allocation->limits.of[LIMIT_DISK_MIB] = checker->job.limits.of[LIMIT_DISK_MIB] =
        MIN(CHECKER_DISK_MIB, executor->ceilings.of[LIMIT_DISK_MIB]);
    return STEP_DONE;
}

enum step_result step_start_checker(struct task *task)
{
    static step_fn *const steps[] = {step_choose_language, step_plan_sandbox, step_open_sandbox,
                                     step_build,           step_resume_job,   NULL};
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
    judging_of(task)->checker = task_new_child(task, &job, on_checker_ended);
    return run_checker(judging_of(task), steps);
}

void checker_keep_output(struct judging *judging, struct slice bytes)
{
    judging->has_too_much_output = judging->has_too_much_output ||
                                   judging->output.size + (int64_t)bytes.size > MAX_OUTPUT_BYTES ||
                                   !content_grow(judging->task, &judging->output, bytes);
}

static void on_file_written(void *context, const struct file_answer *answer)
{
    struct task *checker = context;
    file_check_errno(checker, answer->number, NULL, file_names[file_work_of(checker)->written++]);
    task_resume(checker);
}

static enum step_result step_write_next_file(struct task *checker)
{
    const struct judging *judging = judging_served_by(checker);
    const struct content *contents[] = {&job_input_of(judging->task)->content,
                                        judging->checks_expected ? &judging->expected : &judging->output,
                                        &judging->expected};
    size_t index = file_work_of(checker)->written;
    const struct file_request request = {
        .arguments = FILE_ARGUMENTS(FILE_REPLACE, file_names[index], "", FILE_NUMBER(contents[index]->size)),
        .max_answer = sizeof(struct file_metadata),
    };
    return content_send(contents[index], checker, request, on_file_written);
}

static step_fn step_check;

static enum step_result step_write_and_check(struct task *checker)
{
    static step_fn *const steps[] = {step_write_next_file, step_write_next_file, step_write_next_file,
                                     step_check, NULL};
    file_work_of(checker)->written = 0;
    return task_call_steps(checker, steps);
}

/* A huge number in the output can exhaust the checker's memory, so that counts as any other exception. */
static void take_verdict(struct judging *judging, enum crash_cause crash)
{
    struct task *checker = judging->checker;
    if (crash == CRASH_INVALID_CODE || (crash != CRASH_NONE && judging->checks_expected)) {
        task_stop(checker);
    } else if (crash != CRASH_NONE && judging->has_expected) {
        judging->checks_expected = true;
        step_write_and_check(checker);
    } else {
        bool accepts = checker->result.exit_code == 0 && crash == CRASH_NONE && !judging->checks_expected;
        judging_case(judging)->status = accepts ? STATUS_OK : STATUS_WRONG_ANSWER;
    }
}

static void on_check_end(void *context, struct program_end *end)
{
    struct task *checker = context;
    struct judging *judging = judging_served_by(checker);
    struct result *result = &checker->result;
    bool was_stopped = end->cancelled || end->limit_hit != LIMIT_NONE;
    output_release(&result->out);
    output_release(&result->err);
    bool has_verdict = task_take_code_end(checker, checker->language->run, end, result) && !was_stopped &&
                       has_verdicts_exit_code(result);
    if (!judging->checks_expected && result->out.total + result->err.total > 0)
        result_add_extra(judging_case(judging), "checker_output", start_of_output(result, SHOWN_BYTES));
    if (!has_verdict)
        task_stop(checker);
    else
        take_verdict(judging, result->limit_hit != LIMIT_NONE
                                  ? CRASH_OUT_OF_MEMORY
                                  : crash_cause_of(checker->language->crash_rules, result->exit_code, 0,
                                                   &result->err));
    task_resume(checker);
}

static enum step_result step_check(struct task *checker)
{
    AUTO_JSON json_t *args = json_pack("[sss]", file_names[0], file_names[1], file_names[2]);
    return task_run_code(checker, args, NULL, on_check_end);
}

enum step_result step_ask_checker(struct task *task)
{
    static step_fn *const check_steps[] = {step_write_and_check, step_resume_job, NULL};
    struct judging *judging = judging_of(task);
    struct result *one = judging_case(judging);
    if (!judging->checker || one->status != STATUS_CANCELLED)
        return STEP_DONE;
    if (judging->has_too_much_output) {
        one->status = STATUS_WRONG_ANSWER;
        return STEP_DONE;
    }
    if (task_has_ended(judging->checker)) {
        /* The checker's sandbox has just died, and on_checker_ended() is about to run. */
        judging->awaits_checker = true;
        return STEP_WAITING;
    }
    judging->checks_expected = false;
    return run_checker(judging, check_steps);
}
