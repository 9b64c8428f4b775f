/*
 * The streams of all cases share their room evenly, and one that needs less leaves the rest to the others.
 * Where that is not enough, every case loses the same details.
 */
#include "common/protocol/result_cases.h"

#include "common/json/text.h"

#include <sys/param.h>

enum {
    NAMES_BYTES = 40, /* "cases":, and cases_truncated */
    LEAST_STREAM_BYTES = 192,
};

/* Each has all of those after it. */
enum detail {
    DETAIL_OUTPUT,
    DETAIL_ENDING,
    DETAIL_NAME,
    DETAIL_STATUS,
};

/* The streams are empty so far. */
static json_t *case_to_json(const struct result *one, json_t *name, enum detail detail)
{
    json_t *entry =
        json_pack("{sO* ss}", "name", detail <= DETAIL_NAME ? name : NULL, "status", result_status_name(one));
    if (!one->ran || detail > DETAIL_ENDING)
        return entry;
    AUTO_JSON json_t *ending = result_ending_to_json(one);
    if (detail > DETAIL_OUTPUT) {
        json_object_del(ending, "stdout");
        json_object_del(ending, "stderr");
    }
    if (json_object_update(entry, ending) < 0 ||
        (detail == DETAIL_OUTPUT && one->extras && json_object_update(entry, one->extras) < 0))
        json_decref(TAKE_PTR(entry));
    return entry;
}

static json_t *cases_to_json(const struct job *job, const struct result *result, enum detail detail)
{
    AUTO_JSON json_t *list = json_array();
    for (size_t i = 0; i < result->case_count; i++) {
        json_t *name = json_member(json_array_get(job_field(job, "cases"), i), "name");
        if (json_array_append_new(list, case_to_json(&result->cases[i], name, detail)) < 0)
            return NULL;
    }
    return TAKE_PTR(list);
}

static size_t stream_count(const struct result *result)
{
    return 2 * result->case_count;
}

static struct output *stream_at(const struct result *result, size_t index)
{
    struct result *one = &result->cases[index / 2];
    return index % 2 ? &one->err : &one->out;
}

static size_t sum_up_to(const size_t *wants, size_t count, size_t share)
{
    size_t sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += MIN(wants[i], share);
    return sum;
}

static size_t fair_share(const size_t *wants, size_t count, size_t room)
{
    size_t fits = 0;
    for (size_t most = room; fits < most;) {
        size_t middle = most - (most - fits) / 2;
        if (sum_up_to(wants, count, middle) <= room)
            fits = middle;
        else
            most = middle - 1;
    }
    return fits;
}

/* False if they do not fit. */
static bool put_streams(const struct result *result, size_t room, json_t *list)
{
    size_t count = stream_count(result);
    AUTO_BUFFER struct buffer sizes = {0};
    size_t *wants = (size_t *)buffer_reserve(&sizes, count * sizeof *wants);
    if (!wants)
        return false;
    for (size_t i = 0; i < count; i++)
        wants[i] = stream_at(result, i)->total > 0 ? output_rendered_size(stream_at(result, i)) : 0;
    size_t share = fair_share(wants, count, room);
    for (size_t i = 0; i < count; i++)
        if (wants[i] > 0 && (share < MIN(wants[i], LEAST_STREAM_BYTES) ||
                             !output_render_short(stream_at(result, i), i % 2 ? "stderr" : "stdout",
                                                  MIN(share, wants[i]), json_array_get(list, i / 2))))
            return false;
    return true;
}

size_t result_put_cases(const struct job *job, const struct result *result, size_t room, json_t *object)
{
    for (enum detail detail = DETAIL_OUTPUT;; detail++) {
        AUTO_JSON json_t *list = cases_to_json(job, result, detail);
        if (!list)
            return 0;
        size_t size = json_text_size(list) + NAMES_BYTES;
        if ((size > room && detail < DETAIL_STATUS) ||
            (detail == DETAIL_OUTPUT && !put_streams(result, room - size, list)))
            continue;
        if (json_object_set(object, "cases", list) < 0 ||
            (detail > DETAIL_OUTPUT && json_object_set(object, "cases_truncated", json_true()) < 0))
            return 0;
        return json_text_size(list) + NAMES_BYTES;
    }
}

/* Halving the longest leaves more than half of the whole, which still fills a record. */
void result_shed_cases(struct result *result, size_t record_bytes)
{
    for (;;) {
        size_t held = 0, longest = 0;
        for (size_t i = 0; i < stream_count(result); i++) {
            held += stream_at(result, i)->head.size;
            longest = MAX(longest, stream_at(result, i)->head.size);
        }
        if (held <= 2 * record_bytes)
            return;
        for (size_t i = 0; i < stream_count(result); i++)
            output_shorten(stream_at(result, i), longest / 2);
    }
}
