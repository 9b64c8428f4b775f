#include "common/daemon/daemon.h"

#include "common/log/log.h"

#include <signal.h>
#include <string.h>

int daemon_refuse(const struct daemon *daemon, const struct error *error)
{
    fprintf(stderr, "%s: %s\nSee '%s --help'.\n", daemon->name, error->message, daemon->name);
    return EXIT_USAGE;
}

static bool is_mode(const struct daemon *daemon, const char *word)
{
    for (const char *const *mode = daemon->modes; mode && *mode; mode++)
        if (strcmp(*mode, word) == 0)
            return true;
    return false;
}

static void log_library_warning(UNUSED void *context, const char *message)
{
    log_warning("%s", message);
}

int daemon_start(const struct daemon *daemon, int argc, char **argv, struct settings *settings,
                 struct string_list *words)
{
    struct error error;
    bool prints_config = false;
    for (int at = 1; at < argc;) {
        const char *word = argv[at];
        if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0) {
            printf("%s\n--print-config prints the settings in force, as a configuration file.\n\n",
                   daemon->usage);
            settings_print_help(daemon->program, stdout);
            return EXIT_SUCCESS;
        }
        if (strcmp(word, "--version") == 0) {
            printf("%s %s\n", daemon->name, SANDQ_VERSION);
            return EXIT_SUCCESS;
        }
        if (strcmp(word, "--print-config") == 0) {
            prints_config = true;
            at++;
            continue;
        }
        int taken = settings_take_flag(settings, daemon->program, argc, argv, &at, &error);
        if (taken == 0 && word[0] == '-' && word[1] != '\0' && !is_mode(daemon, word))
            taken = settings_unknown_flag(daemon->program, word, daemon->modes, &error);
        if (taken < 0)
            return daemon_refuse(daemon, &error);
        if (taken == 0)
            string_list_add(words, argv[at++]);
    }
    if (settings_complete(settings, daemon->program, &error) < 0)
        return daemon_refuse(daemon, &error);
    if (prints_config) {
        printf("# %s %s\n", daemon->name, SANDQ_VERSION);
        settings_print(settings, daemon->program, stdout);
        return EXIT_SUCCESS;
    }

    log_configure(daemon->name, settings->log_level, settings->log_format);
    settings->warnings.warn = log_library_warning;
    /* hiredis writes to its socket with no MSG_NOSIGNAL. */
    signal(SIGPIPE, SIG_IGN);
    return DAEMON_GO_ON;
}
