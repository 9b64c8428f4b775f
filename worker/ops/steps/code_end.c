#include "worker/ops/steps/code_end.h"

#include "worker/ops/steps/program.h"
#include "worker/services/languages/crash_reports.h"

/* False, with the task's problem, if the command never started. A program that was built is no toolchain. */
static bool has_started(struct task *task, const json_t *words, const struct program_end *end)
{
    const char *program = json_string_value(json_array_get(words, 0));
    if (end->not_found && !strstr(program, "{build}"))
        return problem_set(&task->result.problem, PROBLEM_LANGUAGE_UNAVAILABLE, "language",
                           "%s needs the program %s, which is not on the PATH in the image %s",
                           task->language->name, program, task->allocation->environment.image);
    return task_may_take_end(task, end);
}

void program_end_read_crash_report(struct program_end *end, const json_t *rules)
{
    if (end->exit_code != 0 && end->limit_hit == LIMIT_NONE && !end->cancelled &&
        crash_cause_of(rules, end->exit_code, end->signal, &end->err) == CRASH_OUT_OF_MEMORY)
        end->limit_hit = LIMIT_MEMORY_MIB;
}

/* A virtual machine whose heap was sized from the limit gives up just before it reaches that. */
static void notice_full_heap(const struct language *language, struct program_end *end)
{
    if (language->out_of_heap && end->exit_code != 0 && end->limit_hit == LIMIT_NONE &&
        output_mentions(&end->err, language->out_of_heap))
        end->limit_hit = LIMIT_MEMORY_MIB;
}

bool task_take_code_end(struct task *task, const json_t *words, struct program_end *end,
                        struct result *result)
{
    if (!has_started(task, words, end))
        return false;
    program_end_read_crash_report(end, task->language->crash_rules);
    notice_full_heap(task->language, end);
    result_take_end(result, end);
    return true;
}
