#include "client/lib/transport/loss_check.h"

#include "client/lib/kafka/job_offsets.h"
#include "common/base/clock.h"

#include <sys/param.h>

enum {
    STUCK_MS = 3000,
};

void loss_check_release(struct loss_check *check)
{
    json_decref(TAKE_PTR(check->job_offsets));
    json_decref(TAKE_PTR(check->result_offsets));
}

/* Each check opens a new handle, which has no stale metadata of a re-created topic. */
static int read_offsets(struct loss_check *check, int timeout_ms, struct error *error)
{
    CLEANUP(sync_kafka_close) struct sync_kafka kafka = {0};
    if (job_offsets_open(&kafka, check->settings, timeout_ms, error) < 0)
        return -error->number;
    for (int i = 0; i < JOB_TOPIC_COUNT; i++)
        if (check->waiting.is_in_topic[i] &&
            job_offsets_read(&kafka, check->topics->of[i], check->job_offsets, error) < 0)
            return -error->number;
    const char *topic;
    json_t *offsets;
    int64_t since_ms = MAX(check->waiting.oldest_wall_ms - CLOCK_SKEW_MS, 0);
    json_object_foreach (check->result_offsets, topic, offsets)
        if (sync_kafka_store_offsets(&kafka, topic, since_ms, offsets, "since", error) < 0 ||
            sync_kafka_store_offsets(&kafka, topic, RD_KAFKA_OFFSET_BEGINNING, offsets, "starts", error) <
                0 ||
            sync_kafka_store_offsets(&kafka, topic, RD_KAFKA_OFFSET_END, offsets, "ends", error) < 0)
            return -error->number;
    return 0;
}

/* A failure only postpones the check, because the watch's own requests notice an outage. */
static void read_on_thread(void *context, int timeout_ms)
{
    struct loss_check *check = context;
    struct error ignored;
    check->has_offsets = read_offsets(check, timeout_ms, &ignored) == 0;
    check->phase = LOSS_CHECK_READING;
}

static void schedule(struct loss_check *check, int64_t pause_ms)
{
    loss_check_release(check);
    check->phase = LOSS_CHECK_IDLE;
    check->pause_ms = MIN(MAX(pause_ms, FIRST_LOSS_CHECK_MS), MAX_LOSS_CHECK_MS);
    check->due_ms = check->stepped_ms + check->pause_ms;
}

static int begin(struct loss_check *check, struct error *error)
{
    if (!check->listener->select_waiting(check->listener, &check->waiting)) {
        schedule(check, 0);
        return 0;
    }
    check->job_offsets = json_object();
    check->result_offsets = json_object();
    const struct topic_consumer *consumer = &check->reader->consumer;
    bool has_memory = check->job_offsets && check->result_offsets;
    for (size_t i = 0; i < consumer->topic_count; i++) {
        const struct consumed_topic *topic = consumer->topics[i];
        if (!topic->is_partial || topic->partition_count > 0)
            has_memory &= json_object_set_new(check->result_offsets, topic->name, json_object()) == 0;
    }
    if (!has_memory) {
        schedule(check, 0);
        return error_no_memory(error);
    }
    check->unread = -1;
    check->has_rewound = false;
    check->is_of_inbox = check->reader->inbox != NO_INBOX;
    check->began_wall_ms = clock_wall_ms();
    check->phase = LOSS_CHECK_REQUESTING;
    topic_watch_run_once(check->watch, read_on_thread, check);
    return 0;
}

/* A dispatcher that reads a job writes to the job's inbox, so silence suggests that no copy will come. */
static bool inbox_looks_broken(const struct loss_check *check)
{
    int64_t sent_ms = check->waiting.oldest_wall_ms;
    return result_reader_inbox_has_moved(check->reader, check->result_offsets, check->began_wall_ms) ||
           (check->began_wall_ms - sent_ms >= INBOX_SILENCE_MS &&
            result_reader_inbox_is_silent(check->reader, check->result_offsets, sent_ms - CLOCK_SKEW_MS));
}

/*
 * An older daemon makes no copies, and Kafka may refuse or delete one. Only the dispatchers' commits always
 * show that, so a client that may not see them cannot rely on its inbox for long. But any tenant's backlog
 * holds the commits back, so the inbox itself is examined too.
 */
static void conclude_about_inbox(struct loss_check *check)
{
    struct transport_listener *listener = check->listener;
    bool is_in_doubt = check->unread > 0 || inbox_looks_broken(check) ||
                       job_offsets_lack_commits(check->job_offsets) ||
                       listener->has_lost_jobs(listener, check->job_offsets);
    schedule(check, is_in_doubt ? 0 : 2 * check->pause_ms);
    if (is_in_doubt)
        result_reader_distrust_inbox(check->reader);
}

/* A result topic that was re-created can leave the reader stuck, or past results that it never saw. */
static int conclude(struct loss_check *check, struct error *error)
{
    struct transport_listener *listener = check->listener;
    int64_t unread = result_reader_count_unread(check->reader, check->result_offsets);
    if (TAKE_AND_LEAVE(check->unread, unread) != unread)
        check->progress_ms = check->stepped_ms;
    if (unread > 0 && check->stepped_ms - check->progress_ms < STUCK_MS)
        return 0;
    if (check->is_of_inbox && (unread == 0 || check->has_rewound)) {
        conclude_about_inbox(check);
        return 0;
    }
    if (!check->has_rewound && (unread > 0 || listener->lacks_results(listener, check->job_offsets))) {
        check->has_rewound = true;
        check->unread = -1;
        return result_reader_rewind(check->reader, check->result_offsets, error);
    }
    int status = unread == 0 ? listener->end_lost_jobs(listener, check->job_offsets) : 0;
    schedule(check, 2 * check->pause_ms);
    return status;
}

int loss_check_step(struct loss_check *check, struct error *error)
{
    int64_t now_ms = topic_watch_now_ms(check->watch);
    if (TAKE_AND_LEAVE(check->stepped_ms, now_ms) == now_ms)
        return 0;
    enum loss_check_phase phase = check->phase;
    if (phase == LOSS_CHECK_IDLE)
        return now_ms >= check->due_ms ? begin(check, error) : 0;
    if (phase == LOSS_CHECK_READING && check->has_offsets)
        return conclude(check, error);
    if (phase == LOSS_CHECK_READING)
        schedule(check, check->pause_ms);
    return 0;
}
