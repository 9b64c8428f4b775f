#include "client/lib/batching.h"

#include "client/lib/client.h"
#include "client/lib/resumption.h"

static bool is_recording(const sandq_client *client)
{
    return client->recording && !client->recording->has_ended;
}

int sandq_batches_begin(sandq_client *client, enum sandq_batches mode)
{
    if (!client->transport || !client->transport->follow)
        return error_set(&client->error, ENOTCONN, "batches need a client that is connected to Kafka");
    if (client->recording || (unsigned)mode > SANDQ_BATCHES_RESUME)
        return error_set(&client->error, EINVAL,
                         client->recording ? "a client begins its batches once" : "there is no such mode");
    struct recording *recording = malloc(sizeof *recording);
    if (!recording)
        return error_no_memory(&client->error);
    *recording = (struct recording){.settings = &client->settings,
                                    .transport = client->transport,
                                    .resumes = mode == SANDQ_BATCHES_RESUME};
    topic_names_init(&recording->topics, client->settings.namespace);
    client->recording = recording;
    client->listener.wants_labelled_results = recording->resumes;
    return 0;
}

int sandq_batches_add(sandq_client *client, const char *tenant, const char *label)
{
    struct batch_name name;
    struct batch *batch;
    if (!is_recording(client))
        return error_set(&client->error, EINVAL, "the client is not recording batches");
    int status = batch_name_make(tenant, label, &name, &client->error);
    return status < 0 ? status : recording_batch(client->recording, name, &batch, &client->error);
}

int sandq_batches_end(sandq_client *client)
{
    if (!is_recording(client))
        return 0;
    int status = ticket_await_zero(client, &client->recording->unsettled);
    return status < 0 ? status : recording_end(client->recording, &client->error);
}

uint64_t sandq_batches_count(const sandq_client *client, enum sandq_count which)
{
    uint64_t count = 0;
    const struct batch *batch = client->recording ? SLIST_FIRST(&client->recording->batches) : NULL;
    for (; batch; batch = SLIST_NEXT(batch, link))
        count += which == SANDQ_COUNT_SENT      ? batch->sent
                 : which == SANDQ_COUNT_RESUMED ? batch->ledger.claimed
                                                : batch->ledger.count - batch->ledger.claimed;
    return count;
}

static int adopt(sandq_client *client, struct ticket *ticket, struct entry *entry, uint64_t number,
                 struct buffer *result)
{
    struct recording *recording = client->recording;
    ticket->whereabouts =
        (struct whereabouts){recording->topics.of[entry->topic], entry->partition, entry->offset};
    if (ticket->is_detached)
        return 1;
    if (entry->flags & ENTRY_SPOOLED)
        return spool_take(&recording->spool, entry->value, result, &client->error) < 0 ? -client->error.number
                                                                                       : 1;
    entry->flags |= ENTRY_AWAITED;
    entry->value = number;
    return 1;
}

int batching_admit(sandq_client *client, struct ticket *ticket, struct outgoing *job, struct buffer *result)
{
    struct recording *recording = client->recording;
    struct error *error = &client->error;
    struct batch_name name;
    struct batch *batch;
    if (!is_recording(client) || !batch_name_in(job->object, &name))
        return 0;
    int status = recording_batch(recording, name, &batch, error);
    if (status < 0)
        return status;
    bool wants_results = batch->ledger.count > 0 && !ticket->is_detached;
    if (wants_results ? !batch->has_earlier_results : batch->was_unfinished && !batch->has_read_results)
        status = resumption_find_results(recording, batch, wants_results, error);

    struct entry *entry;
    if (status == 0 && (status = ledger_claim(&batch->ledger, job->text, &entry, error)) > 0)
        return adopt(client, ticket, entry, job->number, result);
    if (status < 0 || (status = recording_cover(recording, batch, job, error)) < 0)
        return status;
    job->sender_mark = batch->mark;
    ticket->batch = batch;
    recording->unsettled++;
    return 0;
}

void batching_settle(sandq_client *client, struct ticket *ticket, bool taken)
{
    struct batch *batch = TAKE_PTR(ticket->batch);
    if (!batch)
        return;
    batch->sent += taken;
    if (ticket->whereabouts.topic)
        recording_note_taken(client->recording, batch, ticket->whereabouts);
    client->recording->unsettled--;
}
