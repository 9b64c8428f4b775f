#include "client/cli/request/outcome.h"

#include "client/cli/terminal/message.h"

#include <signal.h>

static const struct status_meaning {
    const char *status;
    int exit_code;
    const char *words;
} meanings[] = {
    {"ok", EXIT_SUCCESS, NULL},
    {"failed", EXIT_FAILURE, NULL},
    {"wrong_answer", EXIT_FAILURE, "the answer is wrong"},
    {"compile_error", EXIT_NOT_COMPILED, "the code did not compile"},
    {"timeout", EXIT_TIMEOUT, "the job ran out of time"},
    {"out_of_memory", EXIT_SIGNAL_BASE + SIGKILL, "the job ran out of memory"},
    {"cancelled", EXIT_NOT_RUN, "the job was cancelled"},
    {"expired", EXIT_NOT_RUN, "the job's deadline passed before it could start"},
    {"rejected", EXIT_REJECTED, NULL},
    {"error", EXIT_TROUBLE, NULL},
};

/* Returns NULL for a status of a later release. */
static const struct status_meaning *meaning_of(const sandq_result *answer)
{
    for (size_t i = 0; i < LENGTH_OF(meanings); i++)
        if (strcmp(meanings[i].status, sandq_result_status(answer)) == 0)
            return &meanings[i];
    return NULL;
}

json_t *outcome_parse(const sandq_result *answer)
{
    struct error ignored;
    return json_text_parse(slice_of(sandq_result_json(answer, NULL)), &ignored);
}

json_t *outcome_data(const sandq_result *answer)
{
    AUTO_JSON json_t *result = outcome_parse(answer);
    return json_incref(json_member(result, "data"));
}

int outcome_exit_code(const sandq_result *answer)
{
    const struct status_meaning *meaning = meaning_of(answer);
    if (meaning && meaning->exit_code != EXIT_FAILURE)
        return meaning->exit_code;
    if (sandq_result_signal(answer) > 0)
        return EXIT_SIGNAL_BASE + sandq_result_signal(answer);
    return sandq_result_exit_code(answer) > 0 ? sandq_result_exit_code(answer) : EXIT_FAILURE;
}

int outcome_check(const sandq_result *answer, struct error *error)
{
    if (outcome_exit_code(answer) == EXIT_SUCCESS)
        return 0;
    if (sandq_result_error_code(answer) && sandq_result_error_message(answer))
        return error_set(error, EREMOTEIO, "%s (%s)", sandq_result_error_message(answer),
                         sandq_result_error_code(answer));
    return error_set(error, EREMOTEIO, "the job ended as %s", sandq_result_status(answer));
}

static void explain_status(const sandq_result *answer, const json_t *result)
{
    const struct status_meaning *meaning = meaning_of(answer);
    const char *limit = json_member_string(result, "limit_hit");
    if (sandq_result_error_code(answer) && sandq_result_error_message(answer))
        say("%s (%s)", sandq_result_error_message(answer), sandq_result_error_code(answer));
    else if (!meaning)
        say("the job ended as %s", sandq_result_status(answer));
    else if (meaning->words && limit)
        say("%s (%s)", meaning->words, limit);
    else if (meaning->words)
        say("%s", meaning->words);
    else if (sandq_result_signal(answer) > 0)
        say("the program was killed by signal %d (%s)", sandq_result_signal(answer),
            strsignal(sandq_result_signal(answer)));
}

static void explain_limits_reached(const json_t *ending, const char *whose)
{
    const json_t *limits = json_member(ending, "limits_reached");
    for (size_t i = 0; i < json_array_size(limits); i++)
        if (json_is_string(json_array_get(limits, i)))
            say("the %s reached its limit %s", whose, json_string_value(json_array_get(limits, i)));
}

/* Some compilers write their diagnostics to stdout, so both streams are printed on stderr. */
static void print_compiler_output(const json_t *compile)
{
    static const char *const streams[] = {"stdout", "stderr"};
    for (size_t i = 0; i < LENGTH_OF(streams); i++) {
        struct slice text = json_slice(json_member(compile, streams[i]));
        fprintf(stderr, "%.*s", (int)text.size, text.size ? text.data : "");
    }
}

void outcome_explain(const sandq_result *answer, const json_t *result)
{
    if (strcmp(sandq_result_status(answer), "compile_error") == 0)
        print_compiler_output(json_member(result, "compile"));
    if (json_is_true(json_member(result, "context_reset")))
        say("the context was started afresh, and has lost its state");
    explain_limits_reached(json_member(result, "compile"), "compiler");
    explain_limits_reached(result, "program");
    explain_status(answer, result);
}
