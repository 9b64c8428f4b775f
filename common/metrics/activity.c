#include "common/metrics/activity.h"

#include "common/alloc/alloc.h"
#include "common/json/text.h"

#include <math.h>
#include <sys/param.h>

#define LEAST_MS 0.1
#define BAND_RATIO 1.2

static size_t band_of(double ms)
{
    return ms > LEAST_MS ? (size_t)fmin(log(ms / LEAST_MS) / log(BAND_RATIO), ACTIVITY_BANDS - 1) : 0;
}

void activity_add(struct activity *activity, const struct sample *sample)
{
    if (sample->is_control)
        return;
    if (strcmp(sample->status, "ok") == 0)
        activity->ok++;
    else if (strcmp(sample->status, "error") == 0)
        activity->error++;
    else
        activity->failed++;
    activity->queue[band_of(sample->queue_ms)]++;
    if (sample->ran)
        activity->run[band_of(sample->run_ms)]++;
}

static void put_count(json_t *counts, const char *name, int64_t count)
{
    if (count > 0)
        json_object_set_new(counts, name, json_integer(count));
}

static void put_bands(json_t *counts, char letter, const int64_t *bands)
{
    for (int i = 0; i < ACTIVITY_BANDS; i++) {
        char name[16];
        snprintf(name, sizeof name, "%c%d", letter, i);
        put_count(counts, name, bands[i]);
    }
}

json_t *activity_to_json(const struct activity *activity)
{
    json_t *counts = alloc_checked(json_object());
    put_count(counts, "ok", activity->ok);
    put_count(counts, "failed", activity->failed);
    put_count(counts, "error", activity->error);
    put_bands(counts, 'q', activity->queue);
    put_bands(counts, 'r', activity->run);
    return counts;
}

void activity_add_json(struct activity *activity, const json_t *counts)
{
    activity->ok += json_int64(json_member(counts, "ok"), 0);
    activity->failed += json_int64(json_member(counts, "failed"), 0);
    activity->error += json_int64(json_member(counts, "error"), 0);
    const char *name;
    json_t *count;
    json_object_foreach ((json_t *)counts, name, count) {
        if (name[0] != 'q' && name[0] != 'r')
            continue;
        char *end;
        unsigned long band = strtoul(name + 1, &end, 10);
        if (!*end && band < ACTIVITY_BANDS)
            (name[0] == 'q' ? activity->queue : activity->run)[band] += json_int64(count, 0);
    }
}

static json_t *rounded(double number)
{
    return json_real(round(number * 100) / 100);
}

static json_t *percentile(const int64_t *bands, double share)
{
    double rank = 0;
    for (int i = 0; i < ACTIVITY_BANDS; i++)
        rank += (double)bands[i];
    rank *= share;
    for (int i = 0; i < ACTIVITY_BANDS && rank > 0; i++) {
        if (rank <= (double)bands[i])
            return rounded(LEAST_MS * pow(BAND_RATIO, i + 0.5));
        rank -= (double)bands[i];
    }
    return json_null();
}

json_t *activity_summary(const struct activity *activity, double seconds)
{
    return alloc_checked(json_pack(
        "{so so so so so so so}", "ok", rounded((double)activity->ok / seconds), "failed",
        rounded((double)activity->failed / seconds), "error", rounded((double)activity->error / seconds),
        "queue_p50_ms", percentile(activity->queue, 0.5), "queue_p99_ms", percentile(activity->queue, 0.99),
        "run_p50_ms", percentile(activity->run, 0.5), "run_p99_ms", percentile(activity->run, 0.99)));
}

void failures_add(struct failures *failures, const struct sample *sample)
{
    if (strcmp(sample->status, "ok") != 0 && strcmp(sample->status, "cancelled") != 0)
        failures->ring[failures->seen++ % ACTIVITY_FAILURES] = *sample;
}

static const char *unless_empty(const char *text)
{
    return *text ? text : NULL;
}

json_t *failures_to_json(const struct failures *failures)
{
    json_t *list = alloc_checked(json_array());
    for (size_t i = failures->seen - MIN(failures->seen, ACTIVITY_FAILURES); i < failures->seen; i++) {
        const struct sample *sample = &failures->ring[i % ACTIVITY_FAILURES];
        json_array_append_new(list,
                              json_pack("{ss* ss ss ss ss* so* ss ss* ss*}", "id", unless_empty(sample->id),
                                        "op", sample->op, "language", sample->language, "status",
                                        sample->status, "code", unless_empty(sample->code), "exit_code",
                                        sample->exit_code >= 0 ? json_integer(sample->exit_code) : NULL,
                                        "tenant", sample->tenant, "session", unless_empty(sample->session),
                                        "worker", unless_empty(sample->worker)));
    }
    return list;
}
