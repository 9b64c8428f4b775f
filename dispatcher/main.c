#include "common/daemon/daemon.h"
#include "common/log/log.h"
#include "common/loop/descriptors.h"
#include "common/loop/loop.h"
#include "common/protocol/quotas.h"
#include "common/protocol/required_key.h"
#include "dispatcher/dispatcher.h"

enum {
    LEAST_DESCRIPTORS = 64,
    HTTP_DIVISOR = 4, /* the connections to Kafka need most of the descriptors */
};

static const struct daemon dispatcher = {
    .name = "sandq-dispatcher",
    .program = PROGRAM_DISPATCHER,
    .usage = "usage: sandq-dispatcher [SETTING...]\n"
             "\n"
             "Validates the jobs in Kafka, assigns them to workers through Redis, and reclaims the work of\n"
             "workers that have died. Run one or more.\n",
};

int main(int argc, char **argv)
{
    AUTO_SETTINGS struct settings settings = {0};
    AUTO_STRING_LIST struct string_list words = {0};
    int exit_code = daemon_start(&dispatcher, argc, argv, &settings, &words);
    if (exit_code != DAEMON_GO_ON)
        return exit_code;

    struct error error;
    if (words.count > 0) {
        error_set(&error, EINVAL, "unexpected '%s'", words.items[0]);
        return daemon_refuse(&dispatcher, &error);
    }
    AUTO_BUFFER struct buffer quotas = {0};
    if (required_key_check_setting(&settings.required_reuse_key, &error) < 0 ||
        quotas_append(&settings, &quotas, &error) < 0)
        return daemon_refuse(&dispatcher, &error);
    descriptor_share_lower(SHARE_HTTP, descriptors_raise_limit() / HTTP_DIVISOR);
    if (descriptors_check_free(LEAST_DESCRIPTORS, &error) < 0)
        return daemon_refuse(&dispatcher, &error);
    CLEANUP(event_base_free_at) struct event_base *base = loop_new();
    if (dispatcher_run(base, &settings, &error) == 0)
        return EXIT_SUCCESS;
    log_error("%s", error.message);
    return EXIT_FAILURE;
}
