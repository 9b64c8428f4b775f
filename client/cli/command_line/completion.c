#include "client/cli/command_line/completion.h"

#include "client/cli/command_line/options.h"
#include "client/cli/terminal/message.h"
#include "common/alloc/alloc.h"
#include "common/config/table.h"

extern const char bash_completion[], zsh_completion[], fish_completion[];

static const struct {
    const char *name, *script;
} shells[] = {{"bash", bash_completion}, {"zsh", zsh_completion}, {"fish", fish_completion}};

/* The state after the words that come before the one to complete. */
struct completion_state {
    const struct cli_command *commands, *command;
    char group[32]; /* the first of a command's two words, with a space after it */
    bool local;
    bool flags_ended;
    const struct cli_option *option; /* this or `setting` is the flag whose value comes next */
    const struct setting *setting;
};

int command_completion(struct cli_invocation *invocation)
{
    for (size_t i = 0; i < LENGTH_OF(shells); i++) {
        if (strcmp(invocation->operands[0], shells[i].name) == 0) {
            fputs(shells[i].script, stdout);
            return EXIT_SUCCESS;
        }
    }
    return fail(EXIT_USAGE, "there is completion for bash, zsh and fish, and none for '%s'",
                invocation->operands[0]);
}

static void take_flag(struct completion_state *line, const char *word)
{
    const struct cli_option *option;
    const char *value;
    struct error ignored;
    line->local |= strcmp(word, "--local") == 0;
    if (option_find(word, line->command, &option, &value, &ignored) == 0) {
        line->option = option->placeholder && !value ? option : NULL;
        return;
    }
    const struct setting *setting = word[1] == '-' ? setting_find(word + 2) : NULL;
    line->setting = setting && setting->type != SETTING_SWITCH ? setting : NULL;
}

static void take_command_word(struct completion_state *line, const char *word)
{
    AUTO_FREE char *name = alloc_printf("%s%s", line->group, word);
    for (const struct cli_command *command = line->commands; command->name; command++)
        if (strcmp(command->name, name) == 0)
            line->command = command;
    if (strcmp(word, "help") != 0)
        snprintf(line->group, sizeof line->group, "%s ", name);
}

static void take_word(struct completion_state *line, const char *word)
{
    if (line->option || line->setting) {
        if (strcmp(word, "=") != 0) /* bash makes three words of --name=value */
            line->option = NULL, line->setting = NULL;
    } else if (strcmp(word, "--") == 0) {
        line->flags_ended = true;
    } else if (word[0] == '-' && word[1]) {
        take_flag(line, word);
    } else if (!line->command) {
        take_command_word(line, word);
    } else {
        line->flags_ended = line->command->bit == COMMAND_EXEC;
    }
}

/* Prints the word if it starts with `typed`, with the first sentence of its help. */
static void offer(const char *typed, const char *dashes, struct slice word, const char *meaning)
{
    AUTO_FREE char *whole = alloc_printf("%s%.*s", dashes, (int)word.size, word.data);
    if (strncmp(whole, typed, strlen(typed)) != 0)
        return;
    const char *stop = strstr(meaning, ". ");
    int size = (int)(stop ? (size_t)(stop - meaning) : strcspn(meaning, "\n"));
    printf("%s%s%.*s\n", whole, size ? "\t" : "", size, meaning);
}

static void offer_commands(const struct completion_state *line, const char *typed)
{
    struct slice last = {0};
    for (const struct cli_command *command = line->commands; command->name; command++) {
        if (strncmp(command->name, line->group, strlen(line->group)) != 0)
            continue;
        const char *rest = command->name + strlen(line->group);
        struct slice word = {rest, strcspn(rest, " ")};
        if (!slice_equal(word, last))
            offer(typed, "", word, rest[word.size] ? "" : command->summary);
        last = word;
    }
}

static void offer_flags(const struct completion_state *line, const char *typed)
{
    for (const struct cli_option *option = options; option->name; option++)
        if (option_applies(option, line->command))
            offer(typed, "--", slice_of(option->name), option->help);
    unsigned programs = PROGRAM_CLIENT | (line->local ? PROGRAM_WORKER : 0);
    for (const struct setting *setting = setting_table; setting < setting_table + setting_count; setting++)
        if (setting->programs & programs)
            offer(typed, "--", slice_of(setting->name), setting->help);
}

/* In a placeholder such as N|never, the lower-case words are literal values. */
static void offer_choices(const char *placeholder, const char *typed)
{
    for (const char *at = placeholder; *at; at += *at == '|') {
        struct slice choice = {at, strcspn(at, "|")};
        if (strspn(at, "abcdefghijklmnopqrstuvwxyz") == choice.size)
            offer(typed, "", choice, "");
        at += choice.size;
    }
}

void completion_print(const struct cli_command *commands, int count, char *const *words)
{
    struct completion_state line = {.commands = commands};
    for (int i = 0; i < count - 1 && !line.flags_ended; i++)
        take_word(&line, words[i]);
    const char *typed = count > 0 && strcmp(words[count - 1], "=") != 0 ? words[count - 1] : "";
    if (line.flags_ended)
        return;
    if (line.option)
        offer_choices(line.option->placeholder, typed);
    else if (line.setting)
        for (const char *const *choice = line.setting->choices; choice && *choice; choice++)
            offer(typed, "", slice_of(*choice), "");
    else if (typed[0] == '-')
        offer_flags(&line, typed);
    else if (!line.command)
        offer_commands(&line, typed);
    else if (line.command->bit == COMMAND_COMPLETION)
        for (size_t i = 0; i < LENGTH_OF(shells); i++)
            offer(typed, "", slice_of(shells[i].name), "");
}
