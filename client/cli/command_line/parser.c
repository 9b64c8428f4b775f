#include "client/cli/command_line/parser.h"

#include "client/cli/command_line/options.h"
#include "common/alloc/alloc.h"
#include "common/base/nearest.h"

enum {
    COMMAND_NAME_SIZE = 128,
};

struct argument_parser {
    struct cli_invocation *invocation;
    int argc;
    char *const *argv;
    int at;
    char typed[COMMAND_NAME_SIZE]; /* the words of the command's name so far */
    bool flags_ended;
    struct settings worker_settings; /* filled only to check the values */
    int *postponed;                  /* the indexes of flags that came before the command and depend on it */
    size_t postponed_count;
};

static void parser_release(struct argument_parser *parser)
{
    settings_release(&parser->worker_settings);
    free(parser->postponed);
}

static bool is_first_word_of(const char *typed, const char *name)
{
    return strncmp(name, typed, strlen(typed)) == 0 && name[strlen(typed)] == ' ';
}

static int take_command_word(struct argument_parser *parser, const char *word, struct error *error)
{
    size_t used = strlen(parser->typed);
    if (used == 0 && strcmp(word, "help") == 0) {
        parser->invocation->help = true;
        return 0;
    }
    snprintf(parser->typed + used, sizeof parser->typed - used, "%s%s", used ? " " : "", word);

    const struct cli_command *commands = parser->invocation->commands;
    struct nearest nearest = {.typed = parser->typed};
    nearest_consider(&nearest, used ? commands->name : "session");
    for (const struct cli_command *command = commands; command->name; command++) {
        if (strcmp(command->name, parser->typed) == 0)
            parser->invocation->command = command;
        if (parser->invocation->command || is_first_word_of(parser->typed, command->name))
            return 0;
        nearest_consider(&nearest, command->name);
    }
    return error_set(error, EINVAL, "unknown command '%s'; did you mean '%s'?", parser->typed, nearest.best);
}

static int take_operand(struct argument_parser *parser, struct error *error)
{
    struct cli_invocation *invocation = parser->invocation;
    const char *word = parser->argv[parser->at++];
    if (!invocation->command)
        return take_command_word(parser, word, error);
    invocation->operands[invocation->operand_count++] = word;
    /* The words after a program's name are that program's arguments. */
    parser->flags_ended |= invocation->command->bit == COMMAND_EXEC;
    return 0;
}

/* Adds to `flags` the setting that was just parsed, which starts at argv[first]. */
static void note_setting(const struct argument_parser *parser, int first, json_t *flags)
{
    const char *flag = parser->argv[first] + 2, *equals = strchr(flag, '=');
    const char *value = equals ? equals + 1 : parser->at > first + 1 ? parser->argv[first + 1] : "true";
    if (!equals && strncmp(flag, "no-", 3) == 0) {
        flag += 3;
        value = "false";
    }
    AUTO_FREE char *name = alloc_copy(flag, strcspn(flag, "="));
    invocation_note_setting(flags, name, value);
}

/* This and take_worker_setting() return 1 if the word was such a setting. */
static int take_setting(struct argument_parser *parser, struct error *error)
{
    int first = parser->at;
    int status = settings_take_flag(&parser->invocation->settings, PROGRAM_CLIENT, parser->argc, parser->argv,
                                    &parser->at, error);
    if (status > 0)
        note_setting(parser, first, parser->invocation->setting_flags);
    return status;
}

static int take_worker_setting(struct argument_parser *parser, struct error *error)
{
    struct cli_invocation *invocation = parser->invocation;
    const struct cli_option *option;
    const char *value;
    int first = parser->at;
    if (option_find(parser->argv[first], invocation->command, &option, &value, error) == 0)
        return 0;
    int status = settings_take_flag(&parser->worker_settings, PROGRAM_WORKER, parser->argc, parser->argv,
                                    &parser->at, error);
    if (status > 0 && !invocation->command) {
        parser->postponed[parser->postponed_count++] = first;
    } else if (status > 0) {
        invocation->needs_local = parser->argv[first];
        note_setting(parser, first, invocation->worker_flags);
    }
    return status;
}

static int take_option(struct argument_parser *parser, const char *word, struct error *error)
{
    const struct cli_option *option;
    const char *value;
    if (option_find(word, parser->invocation->command, &option, &value, error) < 0)
        return -error->number;

    if (!option->placeholder && value && word[1] == '-')
        return error_set(error, EINVAL, "--%s takes no value", option->name);
    if (option->placeholder && !value && parser->at == parser->argc)
        return error_set(error, EINVAL, "--%s needs a value: %s", option->name, option->placeholder);
    if (option->placeholder && !value)
        value = parser->argv[parser->at++];
    if (option->apply(parser->invocation, option, value, error) < 0)
        return error_wrap(error, "--%s", option->name);
    if (option->placeholder || !value)
        return 0;
    /* Letters may share a dash, as in -it. */
    struct string_list *made = &parser->invocation->split_flags;
    string_list_take(made, alloc_printf("-%s", value));
    return take_option(parser, made->items[made->count - 1], error);
}

static int take_word(struct argument_parser *parser, struct error *error)
{
    const char *word = parser->argv[parser->at];
    if (parser->flags_ended || word[0] != '-' || word[1] == '\0')
        return take_operand(parser, error);
    if (strcmp(word, "--") == 0) {
        parser->flags_ended = true;
        parser->at++;
        return 0;
    }
    int status = take_setting(parser, error);
    if (status == 0)
        status = take_worker_setting(parser, error);
    return status != 0 ? status : take_option(parser, parser->argv[parser->at++], error);
}

static int take_words(struct argument_parser *parser, struct error *error)
{
    while (parser->at < parser->argc)
        if (take_word(parser, error) < 0)
            return -error->number;
    parser->flags_ended = false;
    for (size_t i = 0; parser->invocation->command && i < parser->postponed_count; i++) {
        parser->at = parser->postponed[i];
        if (take_word(parser, error) < 0)
            return -error->number;
    }
    return 0;
}

static int check_whole(const struct argument_parser *parser, struct error *error)
{
    const struct cli_invocation *invocation = parser->invocation;
    const struct cli_command *command = invocation->command;
    if (!command && parser->typed[0])
        return error_set(error, EINVAL, "session needs one of create, list, show, renew, destroy and kill");
    if (!command)
        return error_set(error, EINVAL, "a command is needed; 'sandq --help' lists them");
    if (invocation->operand_count < command->least_operands ||
        invocation->operand_count > command->most_operands)
        return error_set(error, EINVAL, "usage: sandq %s %s", command->name, command->synopsis);
    if (invocation->local && !(command->bit & COMMANDS_RUNNING_JOBS))
        return error_set(error, EINVAL,
                         "--local is for run, exec, shell and submit: its worker ends with the command");
    if (invocation->needs_local && !invocation->local)
        return error_set(error, EINVAL, "%s is a worker's setting, so it needs --local",
                         invocation->needs_local);
    return 0;
}

int invocation_parse(struct cli_invocation *invocation, int argc, char *const *argv, struct error *error)
{
    invocation->operands = alloc_zeroed((size_t)argc, sizeof *invocation->operands);
    invocation->setting_flags = alloc_checked(json_array());
    invocation->worker_flags = alloc_checked(json_array());
    invocation->job = alloc_checked(json_object());
    invocation->queue = SANDQ_QUEUE_BULK;

    CLEANUP(parser_release)
    struct argument_parser parser = {.invocation = invocation, .argc = argc, .argv = argv, .at = 1};
    parser.postponed = alloc_zeroed((size_t)argc, sizeof *parser.postponed);
    if (take_words(&parser, error) < 0)
        return -error->number;
    if (invocation->help || invocation->version)
        return 0;
    if (!invocation->print_config && check_whole(&parser, error) < 0)
        return -error->number;
    return settings_complete(&invocation->settings, PROGRAM_CLIENT, error);
}
