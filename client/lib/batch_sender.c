/* The API for sending batches. */
#include "client/lib/batches/recording.h"
#include "client/lib/jobs/submission.h"

int sandq_batches_begin(sandq_client *client, enum sandq_batches mode)
{
    if (!client->transport || !client->transport->follow)
        return error_set(&client->error, ENOTCONN, "batches need a client that is connected to Kafka");
    if (client->recording || (unsigned)mode > SANDQ_BATCHES_RESUME)
        return error_set(&client->error, EINVAL,
                         client->recording ? "a client begins its batches once" : "there is no such mode");
    struct batch_recording *recording = malloc(sizeof *recording);
    if (!recording)
        return error_no_memory(&client->error);
    *recording = (struct batch_recording){.settings = &client->settings,
                                          .transport = client->transport,
                                          .saved_fd = -1,
                                          .resumes = mode == SANDQ_BATCHES_RESUME};
    topic_names_init(&recording->topics, client->settings.namespace);
    client->recording = recording;
    client->listener.wants_labelled_results = recording->resumes;
    return 0;
}

int sandq_batches_add(sandq_client *client, const char *tenant, const char *label)
{
    struct batch_name name;
    struct recorded_batch *batch;
    if (!is_recording(client->recording))
        return error_set(&client->error, EINVAL, "the client is not recording batches");
    int status = batch_name_make(tenant, label, &name, &client->error);
    return status < 0 ? status : recording_batch(client->recording, name, &batch, &client->error);
}

int sandq_batches_end(sandq_client *client)
{
    if (!is_recording(client->recording))
        return 0;
    int status = submission_flush_batches(client);
    return status < 0 ? status : recording_end(client->recording, &client->error);
}

uint64_t sandq_batches_count(const sandq_client *client, enum sandq_count which)
{
    uint64_t count = 0;
    const struct recorded_batch *batch = client->recording ? SLIST_FIRST(&client->recording->batches) : NULL;
    for (; batch; batch = SLIST_NEXT(batch, link))
        count += which == SANDQ_COUNT_SENT      ? batch->sent
                 : which == SANDQ_COUNT_RESUMED ? batch->index.matched
                                                : batch->index.count - batch->index.matched;
    return count;
}
