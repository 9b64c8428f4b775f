/* run, exec and install. */
#include "common/protocol/validation/fields.h"

#include <ctype.h>

static const char *check_program_input(const json_t *job)
{
    if (!shape_has(job, "stdin_process"))
        return shape_check_input(job);
    if (!shape_has(job, "session"))
        return "has a stdin_process, which needs a session";
    bool has_other = shape_has(job, "stdin") || shape_has(job, "stdin_base64") ||
                     shape_has(job, "stdin_blob") || shape_has(job, "cases");
    return has_other ? "has a stdin_process, so it cannot have other input or cases" : NULL;
}

static const char *check_live_output(const json_t *value)
{
    return json_is_boolean(value) || slice_is(json_slice(value), "all") ? NULL
                                                                        : "must be true, false or \"all\"";
}

static const char *check_run(const json_t *job)
{
    if (shape_has(job, "context") && !shape_has(job, "session"))
        return "has a context, which needs a session";
    const char *wrong = shape_check_cases(job);
    return wrong ? wrong : check_program_input(job);
}

static const char *check_exec(const json_t *job)
{
    const char *wrong = shape_check_command(job);
    return wrong ? wrong : check_program_input(job);
}

/* A package's name is an argument of pip or npm, so it must not look like an option. */
static const char *check_package(const json_t *value)
{
    const char *name = json_string_value(value);
    for (const char *at = name; *at; at++)
        if ((unsigned char)*at < ' ' || *at == 0x7F)
            return "must not hold a control character";
    return isalnum((unsigned char)*name) || *name == '@' ? NULL : "must start with a letter, a digit or '@'";
}

static const struct shape package = {SHAPE_C_TEXT, .least = 1, .most = MAX_LABEL_BYTES,
                                     .check = check_package};

static const struct shape_member program_members[] = {
    OPTIONAL("env", &variables_shape),
    OPTIONAL("cwd", &path_shape),
    OPTIONAL("files", &files_shape),
    OPTIONAL("collect", SHAPE(SHAPE_ARRAY, .most = 64, .item = &path_shape)),
    OPTIONAL("live_output", SHAPE(SHAPE_ANY, .check = check_live_output)),
    OPTIONAL("stdin_process", &label_shape),
    {0},
};

const struct shape run_shape = {
    SHAPE_OBJECT,
    .members = {job_members, input_members, program_members, cases_members,
                MEMBERS(REQUIRED("code", &text_shape),
                        OPTIONAL("packages", SHAPE(SHAPE_ARRAY, .most = 256, .item = &package)),
                        OPTIONAL("context", &label_shape), OPTIONAL("language", &language_shape),
                        OPTIONAL("args", &arguments_shape))},
    .check = check_run,
};

const struct shape exec_shape = {
    SHAPE_OBJECT,
    .members = {job_members, input_members, program_members, command_members},
    .check = check_exec,
};

const struct shape install_shape =
    SESSION_JOB(MEMBERS(OPTIONAL("language", &language_shape), OPTIONAL("live_output", &boolean_shape),
                        REQUIRED("packages", SHAPE(SHAPE_ARRAY, .least = 1, .most = 256, .item = &package))));

const struct shape undecided_shape = {
    SHAPE_OBJECT,
    .members = {job_members, input_members, program_members, cases_members,
                MEMBERS(OPTIONAL("code", &any_shape), OPTIONAL("language", &any_shape),
                        OPTIONAL("args", &any_shape), OPTIONAL("packages", &any_shape),
                        OPTIONAL("context", &any_shape), OPTIONAL("command", &any_shape),
                        OPTIONAL("argv", &any_shape))},
};
