/* sandq-worker: opens the services and the executor, and runs a front end or a command. */
#include "common/daemon/daemon.h"
#include "common/log/log.h"
#include "common/loop/loop.h"
#include "common/protocol/required_key.h"
#include "worker/executor/descriptor_budget.h"
#include "worker/frontend/queue/drain_command.h"
#include "worker/frontend/queue/queue.h"
#include "worker/frontend/stdio/stdio_frontend.h"
#include "worker/images/command.h"
#include "worker/ops/handlers.h"
#include "worker/services/blobs/blobs.h"
#include "worker/services/endpoints/endpoints.h"
#include "worker/services/network/network.h"
#include "worker/services/packages/packages.h"

typedef int frontend_fn(struct event_base *base, const struct settings *settings, struct executor *executor,
                        struct error *error);

static const struct daemon worker = {
    .name = "sandq-worker",
    .program = PROGRAM_WORKER,
    .usage =
        "usage: sandq-worker [SETTING...]           run the jobs that dispatchers assign\n"
        "       sandq-worker --stdio [SETTING...]   run JSON lines from stdin, with no servers\n"
        "       sandq-worker doctor                 say what this machine can enforce\n"
        "       sandq-worker drain ID [--deadline-ms N]   have a running worker take nothing new, then stop\n"
        "       sandq-worker drain --wait [--deadline-ms N]   drain the worker of --state-dir, and wait for "
        "it\n"
        "       sandq-worker image import NAME SOURCE\n"
        "       sandq-worker image list | remove NAME   the native runtime's images\n",
    .modes = (const char *const[]){"--stdio", "--wait", NULL},
};

/* The runtime forks, so it is opened first, before anything can have started a thread. */
static int open_services(struct event_base *base, const struct settings *settings, struct services *services,
                         struct error *error)
{
    if (runtime_open(base, settings, &services->runtime, error) < 0 ||
        endpoints_open(base, settings, &services->endpoints, error) < 0 ||
        blobs_open(base, settings, &services->blobs, error) < 0 ||
        network_open(base, settings, &services->network, error) < 0 ||
        packages_open(base, settings, services->network, &services->packages, error) < 0)
        return -error->number;
    return languages_open(base, settings, services->runtime, &services->languages, error);
}

/* The languages have sandboxes of their own, so they close before the runtime does. */
static void close_services(struct services *services)
{
    languages_close(services->languages);
    runtime_close(services->runtime);
    endpoints_close(services->endpoints);
    blobs_close(services->blobs);
    packages_close(services->packages);
    network_close(services->network);
}

static int serve(struct settings *settings, frontend_fn *frontend)
{
    struct error error;
    if (descriptor_budget_apply(settings, &error) < 0)
        return daemon_refuse(&worker, &error);
    CLEANUP(event_base_free_at) struct event_base *base = loop_new();
    CLEANUP(close_services) struct services services = {0};
    CLEANUP(executor_close_at) struct executor *executor = NULL;
    if (open_services(base, settings, &services, &error) == 0 &&
        executor_open(base, settings, &services, op_handlers, &executor, &error) == 0 &&
        frontend(base, settings, executor, &error) == 0)
        return EXIT_SUCCESS;

    /* A reader that has closed the pipe needs no message about it. */
    if (error.number != EPIPE)
        log_error("%s", error.message);
    return EXIT_FAILURE;
}

static int drain(const struct settings *settings, const char *const *words, size_t count)
{
    struct error error;
    const bool waits =
        count > 0 && (strcmp(words[0], "--wait") == 0 || strcmp(words[count - 1], "--wait") == 0);
    if (count == 0)
        error_set(&error, EINVAL, "drain needs a worker's ID, as `sandq status` lists them, or --wait");
    else if (waits && (count > 1 || !settings->state_dir))
        error_set(&error, EINVAL,
                  "drain --wait takes no ID, and needs the --state-dir of a worker on this machine");
    else if (count > 1)
        error_set(&error, EINVAL, "unexpected '%s'", words[count - 1]);
    else
        return waits ? drain_and_wait_command(settings) : drain_command(settings, words[0]);
    return daemon_refuse(&worker, &error);
}

int main(int argc, char **argv)
{
    AUTO_SETTINGS struct settings settings = {0};
    AUTO_STRING_LIST struct string_list words = {0};
    int exit_code = daemon_start(&worker, argc, argv, &settings, &words);
    if (exit_code != DAEMON_GO_ON)
        return exit_code;

    struct error error;
    if (required_key_check_setting(&settings.required_reuse_key, &error) < 0)
        return daemon_refuse(&worker, &error);
    if (words.count == 0)
        return serve(&settings, queue_frontend_run);
    if (strcmp(words.items[0], "image") == 0)
        return image_command(&settings, string_list_items(&words) + 1, words.count - 1);
    if (strcmp(words.items[0], "drain") == 0)
        return drain(&settings, string_list_items(&words) + 1, words.count - 1);
    if (words.count == 1 && strcmp(words.items[0], "doctor") == 0)
        return runtime_doctor(&settings, stdout) ? EXIT_SUCCESS : EXIT_FAILURE;
    if (words.count == 1 && strcmp(words.items[0], "--stdio") == 0) {
        /* With --stdio, stderr is the user's terminal. */
        log_configure(worker.name,
                      settings_was_given(&settings, "log-level") ? settings.log_level : LOG_LEVEL_WARNING,
                      settings.log_format == LOG_FORMAT_AUTO ? LOG_FORMAT_TEXT : settings.log_format);
        return serve(&settings, stdio_frontend_run);
    }

    error_set(&error, EINVAL, "unexpected '%s'", words.items[words.count - 1]);
    return daemon_refuse(&worker, &error);
}
