#include "dispatcher/partition/record_check.h"

#include "common/alloc/alloc.h"
#include "common/base/clock.h"
#include "common/protocol/cancel.h"
#include "common/protocol/needs.h"
#include "common/protocol/required_key.h"
#include "common/protocol/validation/parse.h"
#include "dispatcher/fetch/decompression.h"

#include <fnmatch.h>

bool reply_topic_is_allowed(const struct settings *settings, const char *topic)
{
    /* A result in a job topic would be read as a job and get a result of its own, for ever. */
    struct topic_names own;
    topic_names_init(&own, settings->namespace);
    for (int i = 0; i < TOPIC_COUNT; i++)
        if (strcmp(own.of[i], topic) == 0)
            return i == TOPIC_RESULTS;
    if (strcmp(own.inboxes, topic) == 0)
        return false;

    AUTO_FREE char *globs = settings->reply_topics ? alloc_string(settings->reply_topics)
                                                   : alloc_printf("%s.*", own.of[TOPIC_RESULTS]);
    char *rest;
    for (char *glob = strtok_r(globs, ", ", &rest); glob; glob = strtok_r(NULL, ", ", &rest))
        if (fnmatch(glob, topic, 0) == 0)
            return true;
    return false;
}

static void encode_refusal(const struct settings *settings, const struct stored_record *record,
                           struct result *refusal, struct checked_record *checked)
{
    refusal->queue_ms = source_age_ms(&record->source, clock_wall_ms());
    outcome_encode_result(&checked->job, refusal, &record->headers, (size_t)settings->max_record_bytes,
                          &checked->outcome);
}

void record_check(const struct settings *settings, const struct stored_record *record,
                  struct checked_record *checked)
{
    *checked = (struct checked_record){0};
    struct job *job = &checked->job;
    size_t max_record_bytes = (size_t)settings->max_record_bytes;
    AUTO_RESULT struct result refusal = {0};
    checked->is_good = job_parse(record->value, &record->source, max_record_bytes, job, &refusal.problem) &&
                       required_key_allows(&settings->required_reuse_key, job, &refusal.problem);

    if (job->reply_to && !reply_topic_is_allowed(settings, job->reply_to)) {
        if (TAKE_AND_LEAVE(checked->is_good, false))
            problem_set(&refusal.problem, PROBLEM_NOT_ALLOWED, "reply_to",
                        "the operator does not allow results to go to topic %s", job->reply_to);
        job->reply_to = NULL;
    }
    if (checked->is_good) {
        needs_of_job(job, &checked->needs);
        cancel_append_tag(&checked->tag, job);
        alloc_require(!checked->needs.failed && !checked->tag.failed);
    } else {
        encode_refusal(settings, record, &refusal, checked);
    }
}

void record_reject_unreadable(const struct settings *settings, const struct stored_record *record,
                              struct checked_record *checked)
{
    *checked = (struct checked_record){0};
    AUTO_RESULT struct result of_empty_record = {0};
    job_parse(slice_of(""), &record->source, (size_t)settings->max_record_bytes, &checked->job,
              &of_empty_record.problem);
    AUTO_RESULT struct result refusal = {0};
    problem_set(&refusal.problem, PROBLEM_TOO_LARGE, NULL,
                "the record's compressed batch is damaged, or expands to more than %zu bytes; send it in a "
                "smaller batch",
                decompression_max_batch_bytes(settings));
    encode_refusal(settings, record, &refusal, checked);
}

void checked_record_release(struct checked_record *checked)
{
    job_release(&checked->job);
    buffer_release(&checked->needs);
    buffer_release(&checked->tag);
    buffer_release(&checked->outcome);
}
