#include "client/lib/cancel.h"

#include "client/lib/client.h"
#include "common/json/text.h"

struct search {
    sandq_client *client;
    const void *user_data;
    bool found;
};

/* It has no ticket, so its own result is dropped. */
static int send_cancel(sandq_client *client, const struct ticket *ticket)
{
    const struct whereabouts *source = &ticket->whereabouts;
    AUTO_JSON json_t *object =
        json_pack("{ss sO* s{ss si sI}}", "op", "cancel", "tenant", ticket->tenant, "target_source", "topic",
                  source->topic, "partition", (int)source->partition, "offset", (json_int_t)source->offset);
    AUTO_BUFFER struct buffer text = {0};
    if (object)
        json_text_append(&text, object);
    if (!object || text.failed)
        return error_no_memory(&client->error);

    struct outgoing job = {.number = client->next_number,
                           .queue = SANDQ_QUEUE_CONTROL,
                           .text = buffer_slice(&text),
                           .object = object};
    AUTO_PROBLEM struct problem problem = {0};
    int status = client->transport->send(client->transport, &job, &problem, &client->error);
    if (status == 0 && problem.code == PROBLEM_NONE)
        client->next_number++;
    return status;
}

int cancel_send_due(sandq_client *client)
{
    for (struct ticket *ticket; (ticket = TAILQ_FIRST(&client->cancels)) && ticket->whereabouts.topic;) {
        int status = send_cancel(client, ticket);
        if (status < 0)
            return status == -EAGAIN ? 0 : status;
        cancel_forget(client, ticket);
    }
    return 0;
}

void cancel_forget(sandq_client *client, struct ticket *ticket)
{
    if (TAKE_AND_LEAVE(ticket->cancel_is_due, false))
        TAILQ_REMOVE(&client->cancels, ticket, in_cancels);
}

static void mark_if_meant(void *object, void *context)
{
    struct ticket *ticket = object;
    struct search *search = context;
    if (ticket->user_data != search->user_data)
        return;
    search->found = true;
    if (!TAKE_AND_LEAVE(ticket->cancel_is_due, true))
        TAILQ_INSERT_TAIL(&search->client->cancels, ticket, in_cancels);
}

int sandq_cancel(sandq_client *client, const void *user_data)
{
    struct search search = {client, user_data, false};
    map_each(&client->sent, mark_if_meant, &search);
    if (!search.found)
        return error_set(&client->error, ENOENT, "no such job is waiting for its result");
    return cancel_send_due(client);
}
