#include "common/protocol/cancel.h"

#include "common/json/text.h"
#include "common/protocol/session_key.h"

#include <inttypes.h>
#include <math.h>
#include <sys/param.h>

enum {
    LABEL_BYTES = (ESCAPED_LABEL_SIZE - 1) / 3,
    MAX_ID_BYTES = 4 * LABEL_BYTES,
    NUMBER_SIZE = 24,
    PATTERN_SIZE = 2 * ESCAPED_LABEL_SIZE + 3 * MAX_ID_BYTES + 2 * NUMBER_SIZE,
    WORDS = 4,
};

#define ANY "*"
#define LARGEST_EXACT_REAL 0x1p53

static void append_word(struct buffer *text, struct slice word)
{
    for (size_t at = 0; at < word.size && at < MAX_ID_BYTES; at += LABEL_BYTES) {
        char escaped[ESCAPED_LABEL_SIZE];
        label_escape((struct slice){word.data + at, MIN(word.size - at, LABEL_BYTES)}, escaped);
        buffer_append_text(text, escaped);
    }
    buffer_append_text(text, " ");
}

/* Ids are compared as text, in which 5000.0 is 5000. */
static void append_id(struct buffer *text, const json_t *id, struct slice as_written)
{
    if (json_is_real(id) && fabs(json_real_value(id)) < LARGEST_EXACT_REAL)
        buffer_printf(text, "%" PRId64 " ", json_int64(id, 0));
    else
        append_word(text, as_written);
}

void cancel_append_tag(struct buffer *tag, const struct job *job)
{
    if (job_has_trait(job, OP_ASKS_CLUSTER | OP_KILLS))
        return;
    append_word(tag, job_tenant(job));
    append_word(tag, job->batch);
    append_id(tag, job_field(job, "id"), job->id);
}

void cancel_read(const struct job *job, struct cancel *cancel)
{
    const json_t *id = job_field(job, "target"), *batch = job_field(job, "target_batch");
    const json_t *source = job_field(job, "target_source");
    *cancel = (struct cancel){
        .topic = json_member_string(source, "topic"),
        .partition = (int32_t)json_int64(json_member(source, "partition"), 0),
    };
    struct buffer *pattern = &cancel->pattern;
    append_word(pattern, job_tenant(job));
    if (batch)
        append_word(pattern, json_slice(batch));
    else
        buffer_append_text(pattern, ANY " ");
    if (id)
        append_id(pattern, id, json_is_string(id) ? json_slice(id) : buffer_slice(&job->target_json));
    else
        buffer_append_text(pattern, ANY " ");
    if (source)
        buffer_printf(pattern, "%" PRId64, json_int64(json_member(source, "offset"), 0));
    else
        buffer_append_text(pattern, ANY);
}

void cancel_release(struct cancel *cancel)
{
    buffer_release(&cancel->pattern);
}

bool cancel_any_pattern(const char *tag, int64_t offset, cancel_pattern_fn *test, const void *context)
{
    if (!tag)
        return false;
    char number[NUMBER_SIZE];
    snprintf(number, sizeof number, "%" PRId64, offset);
    struct slice words[WORDS] = {[WORDS - 1] = slice_of(number)};
    for (int i = 0; i < WORDS - 1; tag += words[i++].size + 1)
        words[i] = (struct slice){tag, strcspn(tag, " ")};

    /* Each bit of `named` marks a word that the pattern names. It names the tenant and at least one more. */
    for (unsigned named = 3; named < 1 << WORDS; named += 2) {
        char pattern[PATTERN_SIZE], *end = pattern;
        for (int i = 0; i < WORDS; i++) {
            struct slice word = named & 1U << i ? words[i] : slice_of(ANY);
            end = mempcpy(end, word.data, word.size);
            *end++ = i < WORDS - 1 ? ' ' : '\0';
        }
        if (test(context, pattern))
            return true;
    }
    return false;
}

static bool is_pattern_of(const void *cancel, const char *pattern)
{
    return slice_is(buffer_slice(&((const struct cancel *)cancel)->pattern), pattern);
}

bool cancel_matches(const struct cancel *cancel, const char *tag, const struct source *source)
{
    if (cancel->topic &&
        (strcmp(cancel->topic, source->topic) != 0 || cancel->partition != source->partition))
        return false;
    return cancel_any_pattern(tag, source->offset, is_pattern_of, cancel);
}

struct cancel_tally cancel_tally_parse(const char *text)
{
    struct cancel_tally tally;
    char *at;
    tally.running = strtoll(text, &at, 10);
    tally.queued = strtoll(at, &at, 10);
    tally.unread = strtoll(at, &at, 10);
    tally.exceeded_bound = strtoll(at, &at, 10);
    return tally;
}

void cancel_report(const struct cancel_tally *tally, struct result *result)
{
    result->data = json_pack("{sI sI sI}", "running", (json_int_t)tally->running, "queued",
                             (json_int_t)tally->queued, "unread", (json_int_t)tally->unread);
    if (tally->exceeded_bound)
        problem_set(&result->problem, PROBLEM_LIMIT_EXCEEDED, NULL,
                    "running and queued jobs are cancelled, but not all that are still in Kafka: %" PRId64
                    " cancels already wait for a partition's backlog; cancel by batch, or again later",
                    tally->exceeded_bound);
}
