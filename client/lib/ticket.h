/* A job that is under way. Failures are described in the client's error. */
#pragma once

#include "client/lib/transport.h"
#include "common/base/map.h"

#include <sys/queue.h>

enum {
    NUMBER_TEXT_SIZE = 21,
};

struct ticket {
    char number[NUMBER_TEXT_SIZE];
    bool cancel_is_due;
    bool is_detached;    /* it ends once Kafka has the job, and gets a result only if Kafka never will */
    struct batch *batch; /* that it is recorded in, until it is settled */
    bool was_seen_waiting, is_checked; /* by the check for lost jobs */
    double lost_at_ms;                 /* 0 unless that check has found its topic re-created */
    int64_t issued_wall_ms;
    char *outline; /* the job's fields that a result repeats, as JSON */
    SLIST_ENTRY(ticket) in_lost;
    struct map_entry in_sent;
    TAILQ_ENTRY(ticket) in_answered, in_cancels;
    void *user_data;
    json_t *tenant;                 /* or NULL */
    struct whereabouts whereabouts; /* without a topic until the job is taken */
    sandq_result *result;           /* set exactly while it is in `answered` */
};

/* Each returns 1 once the job is sent, or answered, and 0 if the monotonic `deadline` came first. */
int ticket_issue(sandq_client *client, enum sandq_queue queue, struct slice job, double deadline,
                 struct ticket **ticket);
int ticket_await(sandq_client *client, const struct ticket *ticket, double deadline);

/* Takes in what comes until that has brought `count` down. */
int ticket_await_zero(sandq_client *client, const uint64_t *count);

/* The ticket may be gone afterwards. */
void ticket_note_taken(sandq_client *client, struct ticket *ticket, struct whereabouts whereabouts);

/* Gives the job a result of the library's own. */
int ticket_reject(sandq_client *client, struct ticket *ticket, struct slice job,
                  const struct problem *problem);

/* That of a job without a result, or NULL. */
struct ticket *ticket_find(const sandq_client *client, uint64_t number);

/* Ends a ticket, and gives up its result if it has one. */
sandq_result *ticket_redeem(sandq_client *client, struct ticket *ticket);

void ticket_drop_all(sandq_client *client);
