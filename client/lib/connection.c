/* The API for making, configuring, connecting and destroying a client. */
#include "client/lib/batches/ownership.h"
#include "client/lib/batches/recording.h"
#include "client/lib/jobs/event.h"
#include "client/lib/jobs/lost_jobs.h"
#include "common/config/table.h"

const char *sandq_version(void)
{
    return SANDQ_VERSION;
}

static void on_taken(struct transport_listener *listener, uint64_t number, struct job_position position)
{
    struct pending_job *pending = pending_job_find((sandq_client *)listener, number);
    if (pending)
        pending_job_note_taken((sandq_client *)listener, pending, position);
}

static void on_event(struct transport_listener *listener, const uint64_t *number, struct slice text)
{
    sandq_client *client = (sandq_client *)listener;
    const struct pending_job *pending = number ? pending_job_find(client, *number) : NULL;
    event_deliver(text, pending ? pending->user_data : NULL, client->event_function, client->event_context);
}

static void on_batch_record(struct transport_listener *listener, struct slice key, struct slice text)
{
    const sandq_client *client = (sandq_client *)listener;
    if (client->recording)
        ownership_observe(client->recording, key, text);
}

sandq_client *sandq_client_new(void)
{
    sandq_client *client = calloc(1, sizeof *client);
    if (!client)
        return NULL;
    TAILQ_INIT(&client->answered);
    TAILQ_INIT(&client->cancels);
    client->listener = (struct transport_listener){.taken = on_taken,
                                                   .batch_record = on_batch_record,
                                                   .oldest_sent_ms = lost_jobs_oldest_sent_ms,
                                                   .select_waiting = lost_jobs_select,
                                                   .lacks_results = lost_jobs_lack_results,
                                                   .has_lost_jobs = lost_jobs_exist,
                                                   .end_lost_jobs = lost_jobs_end};
    int status = poll_set_open(&client->poll_set, &client->error);
    if (status < 0) {
        sandq_client_destroy(client);
        errno = -status;
        return NULL;
    }
    return client;
}

void sandq_client_destroy(sandq_client *client)
{
    if (!client)
        return;
    if (client->transport)
        client->transport->destroy(client->transport);
    pending_jobs_destroy(client);
    recording_destroy(client->recording);
    poll_set_close(&client->poll_set);
    settings_release(&client->settings);
    buffer_release(&client->worker_flags);
    free(client);
}

static int require_unconnected(sandq_client *client)
{
    return client->transport ? error_set(&client->error, EISCONN, "the client is connected already") : 0;
}

static int set_for_worker(sandq_client *client, const struct setting *setting, const char *name,
                          const char *value)
{
    AUTO_SETTINGS struct settings trial = {0};
    int status = settings_set(&trial, PROGRAM_WORKER, name, value, &client->error);
    if (status < 0)
        return status;
    buffer_printf(&client->worker_flags, "--%s%s=%s", setting->name,
                  setting_is_by_file(setting, name) ? SECRET_FILE_SUFFIX : "", value);
    buffer_append(&client->worker_flags, "", 1);
    return client->worker_flags.failed ? error_no_memory(&client->error) : 0;
}

int sandq_set(sandq_client *client, const char *name, const char *value)
{
    if (!name || !value)
        return error_set(&client->error, EINVAL, "a setting needs a name and a value");
    if (require_unconnected(client) < 0)
        return -EISCONN;
    const struct setting *setting = setting_find(name);
    if (setting && (setting->programs & (PROGRAM_WORKER | PROGRAM_CLIENT)) == PROGRAM_WORKER)
        return set_for_worker(client, setting, name, value);
    return settings_set(&client->settings, PROGRAM_CLIENT, name, value, &client->error);
}

int sandq_watch_events(sandq_client *client, enum sandq_events which, sandq_event_function *function,
                       void *context)
{
    if (!function || (unsigned)which > SANDQ_EVENTS_ALL)
        return error_set(&client->error, EINVAL,
                         function ? "there is no such choice of events" : "the function is NULL");
    if (require_unconnected(client) < 0)
        return -EISCONN;
    client->listener.event = on_event;
    client->listener.wants_all_events = which == SANDQ_EVENTS_ALL;
    client->event_function = function;
    client->event_context = context;
    return 0;
}

void sandq_watch_warnings(sandq_client *client, sandq_warning_function *function, void *context)
{
    client->settings.warnings = (struct warning_handler){function, context};
}

static int prepare_to_connect(sandq_client *client)
{
    int status = require_unconnected(client);
    return status < 0 ? status : settings_complete(&client->settings, PROGRAM_CLIENT, &client->error);
}

int sandq_connect(sandq_client *client)
{
    int status = prepare_to_connect(client);
    if (status < 0)
        return status;
    if (client->worker_flags.size > 0)
        return error_set(&client->error, EINVAL, "%s is for a local worker only", client->worker_flags.data);
    return kafka_transport_new(&client->settings, &client->poll_set, &client->listener, &client->transport,
                               &client->error);
}

int sandq_connect_local(sandq_client *client, const char *worker_path)
{
    int status = prepare_to_connect(client);
    if (status < 0)
        return status;
    if (client->listener.wants_all_events && (status = sandq_set(client, "events", "true")) < 0)
        return status;
    return local_transport_new(&client->settings, &client->poll_set, &client->listener,
                               worker_path ? worker_path : "sandq-worker",
                               buffer_slice(&client->worker_flags), &client->transport, &client->error);
}

const char *sandq_error(const sandq_client *client)
{
    return client->error.message;
}

size_t sandq_pending(const sandq_client *client)
{
    return client->pending_count;
}

int sandq_fd(const sandq_client *client)
{
    return client->poll_set.poll_fd;
}
