#include "client/lib/loss_check.h"

#include "client/lib/job_offsets.h"

#include <sys/param.h>

enum {
    STUCK_MS = 3000,
};

void loss_check_release(struct loss_check *check)
{
    json_decref(TAKE_PTR(check->job_offsets));
    json_decref(TAKE_PTR(check->result_offsets));
}

static int read_result_offsets(const struct survey *survey, const char *topic, int64_t since_ms,
                               json_t *offsets, struct error *error)
{
    const struct {
        const char *name;
        int64_t when;
    } questions[] = {
        {"since", since_ms}, {"starts", RD_KAFKA_OFFSET_BEGINNING}, {"ends", RD_KAFKA_OFFSET_END}};
    for (size_t i = 0; i < LENGTH_OF(questions); i++) {
        json_t *answer = NULL;
        if (survey_offsets(survey, topic, questions[i].when, &answer, error) < 0)
            return -error->number;
        if (json_object_set_new(offsets, questions[i].name, answer) < 0)
            return error_no_memory(error);
    }
    return 0;
}

/* A new handle knows nothing that a re-created topic has made wrong. */
static int read_offsets(struct loss_check *check, int timeout_ms, struct error *error)
{
    CLEANUP(survey_close) struct survey survey = {0};
    if (job_offsets_open(&survey, check->settings, timeout_ms, error) < 0)
        return -error->number;
    for (int i = 0; i < JOB_TOPIC_COUNT; i++)
        if (check->waiting.is_in_topic[i] &&
            job_offsets_read(&survey, check->topics->of[i], check->job_offsets, error) < 0)
            return -error->number;
    const char *topic;
    json_t *offsets;
    int64_t since_ms = MAX(check->waiting.oldest_wall_ms - CLOCK_SKEW_MS, 0);
    json_object_foreach (check->result_offsets, topic, offsets)
        if (read_result_offsets(&survey, topic, since_ms, offsets, error) < 0)
            return -error->number;
    return 0;
}

/* A failure only puts the check off. The monitor's own questions notice an outage. */
static void ask(void *context, int timeout_ms)
{
    struct loss_check *check = context;
    struct error ignored;
    check->has_offsets = read_offsets(check, timeout_ms, &ignored) == 0;
    check->phase = LOSS_CHECK_READING;
}

static void rest(struct loss_check *check, int64_t pause_ms)
{
    loss_check_release(check);
    check->phase = LOSS_CHECK_IDLE;
    check->pause_ms = MIN(MAX(pause_ms, FIRST_LOSS_CHECK_MS), MAX_LOSS_CHECK_MS);
    check->due_ms = check->stepped_ms + check->pause_ms;
}

static int begin(struct loss_check *check, struct error *error)
{
    if (!check->listener->mark_waiting(check->listener, &check->waiting)) {
        rest(check, 0);
        return 0;
    }
    check->job_offsets = json_object();
    check->result_offsets = result_reader_list_topics(check->reader);
    if (!check->job_offsets || !check->result_offsets) {
        rest(check, 0);
        return error_no_memory(error);
    }
    check->unread = -1;
    check->has_rewound = false;
    check->phase = LOSS_CHECK_ASKING;
    monitor_run_once(check->monitor, ask, check);
    return 0;
}

static int rewind_reader(struct loss_check *check, struct error *error)
{
    check->has_rewound = true;
    check->unread = -1;
    return result_reader_rewind(check->reader, check->result_offsets, error);
}

/* A result topic that was re-created can leave the reader stuck, or past results that it never saw. */
static int conclude(struct loss_check *check, struct error *error)
{
    struct listener *listener = check->listener;
    int64_t unread = result_reader_count_unread(check->reader, check->result_offsets);
    if (TAKE_AND_LEAVE(check->unread, unread) != unread)
        check->progress_ms = check->stepped_ms;
    if (unread > 0 && check->stepped_ms - check->progress_ms < STUCK_MS)
        return 0;
    if (!check->has_rewound && (unread > 0 || listener->lacks_results(listener, check->job_offsets)))
        return rewind_reader(check, error);
    int status = unread == 0 ? listener->end_lost_jobs(listener, check->job_offsets) : 0;
    rest(check, 2 * check->pause_ms);
    return status;
}

int loss_check_step(struct loss_check *check, struct error *error)
{
    int64_t now_ms = monitor_now_ms(check->monitor);
    if (TAKE_AND_LEAVE(check->stepped_ms, now_ms) == now_ms)
        return 0;
    enum loss_check_phase phase = check->phase;
    if (phase == LOSS_CHECK_IDLE)
        return now_ms >= check->due_ms ? begin(check, error) : 0;
    if (phase == LOSS_CHECK_READING && check->has_offsets)
        return conclude(check, error);
    if (phase == LOSS_CHECK_READING)
        rest(check, check->pause_ms);
    return 0;
}
