/* `sandq run` and `sandq exec`: a job that behaves like a program run here. */
#include "client/cli/commands.h"
#include "client/cli/exit_code.h"
#include "client/cli/files.h"
#include "client/cli/job_fields.h"
#include "client/cli/outcome.h"
#include "client/cli/piped_input.h"
#include "client/cli/request.h"
#include "client/cli/terminal.h"
#include "common/base/utf8.h"

static const struct {
    const char *extension;
    const char *language;
} languages[] = {
    {".py", "python"},      {".sh", "bash"},        {".bash", "bash"},     {".js", "javascript"},
    {".cjs", "javascript"}, {".mjs", "javascript"}, {".ts", "typescript"}, {".c", "c"},
    {".cc", "cpp"},         {".cpp", "cpp"},        {".cxx", "cpp"},       {".java", "java"},
    {".go", "go"},          {".rs", "rust"},
};

static int set_language_by_extension(json_t *job, const char *path, struct error *error)
{
    const char *extension = strrchr(basename(path), '.');
    for (size_t i = 0; extension && i < LENGTH_OF(languages); i++)
        if (strcasecmp(extension, languages[i].extension) == 0)
            return job_set(job, "language", json_string(languages[i].language));
    return error_set(error, EINVAL, "cannot tell the language of %s from its name; give it with -l", path);
}

static int set_code_from(struct invocation *invocation, const char *path, struct error *error)
{
    size_t max_size = (size_t)invocation->settings.max_record_bytes;
    bool from_stdin = strcmp(path, "-") == 0;
    AUTO_BUFFER struct buffer source = {0};
    int status = from_stdin ? piped_input_read(STDIN_ALWAYS, max_size, &source, error)
                            : buffer_read_file(&source, path, max_size, error);
    if (status < 0)
        return status;
    json_t *code = job_text(utf8_skip_byte_order_mark(buffer_slice(&source)), error);
    if (!code)
        return error_wrap(error, "%s", from_stdin ? "stdin" : path);
    job_set(invocation->job, "code", code);

    if (from_stdin)
        invocation->stdin_mode = STDIN_NEVER;
    if (from_stdin || json_member(invocation->job, "language"))
        return 0;
    return set_language_by_extension(invocation->job, path, error);
}

static int set_arguments(struct invocation *invocation, const char *field, size_t first, struct error *error)
{
    for (size_t i = first; i < invocation->operand_count; i++) {
        json_t *argument = job_text(slice_of(invocation->operands[i]), error);
        if (!argument)
            return error_wrap(error, "the argument '%s'", invocation->operands[i]);
        job_append(invocation->job, field, argument);
    }
    return 0;
}

static int check_collecting(const struct invocation *invocation, struct error *error)
{
    /* The job's code names these files, so they are never saved in a place that nobody chose. */
    bool collects = json_member(invocation->job, "collect");
    if (collects && !invocation->output_dir && !invocation->json)
        return error_set(error, EINVAL, "--collect needs --output-dir or --json");
    if (!collects && invocation->output_dir)
        return error_set(error, EINVAL, "--output-dir needs --collect");
    return 0;
}

static void print_output(const sandq_result *answer)
{
    size_t size;
    const char *bytes = sandq_result_stdout(answer, &size);
    fwrite(bytes, 1, size, stdout);
    fflush(stdout);
    bytes = sandq_result_stderr(answer, &size);
    fwrite(bytes, 1, size, stderr);
}

static bool save_collected(const json_t *result, const char *folder)
{
    bool all_saved = !json_is_true(json_member(result, "files_truncated"));
    if (!all_saved)
        say("more files matched than a result can list");
    size_t i;
    json_t *file;
    json_array_foreach (json_member(result, "files"), i, file) {
        struct error error;
        if (file_save_collected(file, folder, &error) < 0) {
            say("%s", error.message);
            all_saved = false;
        }
    }
    return all_saved;
}

static int run_program(struct invocation *invocation, const char *op)
{
    struct error error;
    if (check_collecting(invocation, &error) < 0)
        return fail_with(EXIT_USAGE, &error);
    AUTO_BUFFER struct buffer input = {0};
    if (piped_input_read(invocation->stdin_mode, (size_t)invocation->settings.max_record_bytes, &input,
                         &error) < 0)
        return fail_with(error.number == EFBIG ? EXIT_REJECTED : EXIT_TROUBLE, &error);
    if (input.size > 0)
        job_set_bytes(invocation->job, "stdin", buffer_slice(&input));

    AUTO_REQUEST struct request request = {.invocation = invocation};
    int exit_code = request_send(&request, op);
    if (exit_code != 0)
        return exit_code;
    if (!invocation->json) {
        print_output(request.answer);
        outcome_explain(request.answer, request.result);
    }
    bool files_lost = invocation->output_dir && !save_collected(request.result, invocation->output_dir);
    exit_code = outcome_exit_code(request.answer);
    return exit_code == EXIT_SUCCESS && files_lost ? EXIT_TROUBLE : exit_code;
}

int command_run(struct invocation *invocation)
{
    struct error error;
    bool from_file = !json_member(invocation->job, "code");
    if (from_file && invocation->operand_count == 0) {
        say("run needs a file, - for stdin, or -c CODE");
        return EXIT_USAGE;
    }
    if ((from_file && set_code_from(invocation, invocation->operands[0], &error) < 0) ||
        set_arguments(invocation, "args", from_file, &error) < 0)
        return fail_with(error.number == EFBIG ? EXIT_REJECTED : EXIT_USAGE, &error);
    return run_program(invocation, "run");
}

int command_exec(struct invocation *invocation)
{
    struct error error;
    if (set_arguments(invocation, "argv", 0, &error) < 0)
        return fail_with(EXIT_USAGE, &error);
    return run_program(invocation, "exec");
}
