/*
 * Reads the topics that results and events come to, from the moment that each is first followed. While the
 * reader has an inbox (common/protocol/inbox.h), it reads that in place of NS.results, and of NS.events too
 * unless it wants all events.
 */
#pragma once

#include "client/lib/kafka/consumer.h"
#include "client/lib/transport/topic_watch.h"

enum read_events {
    READS_NO_EVENTS,
    READS_OWN_EVENTS,
    READS_ALL_EVENTS, /* also after a time without an inbox, because events can follow a job's result */
};

/* Start with the first five members set, and close `consumer` at the end. */
struct result_reader {
    const struct settings *settings;
    rd_kafka_t *producer; /* makes the requests, so that none queues behind a waiting fetch */
    struct topic_watch *watch;
    int event_fd;
    enum read_events events;

    struct topic_consumer consumer; /* its topics are the inbox topic, and then those of the watch */
    int32_t inbox;                  /* or NO_INBOX */
    bool must_leave_inbox;
    int64_t heard_wall_ms;                 /* when a record last came from an inbox */
    double inbox_retry_ms, inbox_pause_ms; /* when a reader without an inbox may try one, and how often */
};

/* Chooses an inbox if the cluster has them, and follows the results and the wanted events. */
int result_reader_start(struct result_reader *reader, const struct topic_names *topics,
                        const int partition_counts[TOPIC_COUNT], double deadline, struct error *error);

/*
 * After a return of 0, every record that is added to the topic will be read, even if the topic or the
 * partition is made later. Blocks for a new topic. -EACCES if Kafka forbids it, and -EMFILE past
 * MAX_WATCHED_TOPICS.
 */
int result_reader_follow(struct result_reader *reader, const char *name, struct error *error);

/* Reads one more inbox from now on, unless the reader has none. Blocks. */
int result_reader_follow_inbox(struct result_reader *reader, int32_t partition, struct error *error);

/* Notes that the inbox may lack a record. The reader's owner then calls result_reader_leave_inbox(). */
void result_reader_distrust_inbox(struct result_reader *reader);

/* Reads the topics that the inbox stood for, from the Unix time `since_ms`. Blocks. */
int result_reader_leave_inbox(struct result_reader *reader, int64_t since_ms, struct error *error);

/* Now and then, exchanges NS.results for an inbox. No result may be awaited. Blocks briefly. */
void result_reader_try_inbox(struct result_reader *reader);

/* Whether the offsets, requested at `asked_wall_ms`, show deleted unread records or a re-created topic. */
bool result_reader_inbox_has_moved(const struct result_reader *reader, const json_t *offsets_by_topic,
                                   int64_t asked_wall_ms);

/* Whether the reader's inboxes have had no record from `since_ms` on, the time of the offsets "since". */
bool result_reader_inbox_is_silent(const struct result_reader *reader, const json_t *offsets_by_topic,
                                   int64_t since_ms);

/* Returns 1 with a record, which the caller destroys, or 0 if there is none for now. */
int result_reader_next(struct result_reader *reader, rd_kafka_message_t **record, struct error *error);

/* Counts the unread records between each topic's "starts" and its "ends". */
int64_t result_reader_count_unread(const struct result_reader *reader, const json_t *offsets_by_topic);

/* Reconnects, and goes back to each topic's offsets "since". */
int result_reader_rewind(struct result_reader *reader, const json_t *offsets_by_topic, struct error *error);
