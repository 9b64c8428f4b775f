/* `sandq bench` sends one job at a time to measure the delay, and then many to measure the rate. */
#include "client/cli/batch/commands.h"
#include "client/cli/batch/percentiles.h"
#include "client/cli/request/request.h"
#include "client/cli/terminal/message.h"
#include "common/alloc/alloc.h"
#include "common/base/clock.h"

#include <inttypes.h>

enum {
    DEFAULT_ROUND_TRIPS = 100,
    DEFAULT_JOBS = 1000,
};

struct bench {
    struct cli_request request;
    struct buffer job;
    int64_t slots;

    int64_t round_trips;
    struct percentiles delays;

    int64_t jobs;
    double batch_ms, cpu_ms, busy_ms;
};

static void bench_release(struct bench *bench)
{
    request_release(&bench->request);
    buffer_release(&bench->job);
}

static int count_slots(struct bench *bench)
{
    AUTO_JSON json_t *job = json_pack("{ss}", "op", "cluster.status");
    int exit_code = request_exchange(&bench->request, job);
    const json_t *workers = request_data_member(&bench->request, "workers");
    for (size_t i = 0; i < json_array_size(workers); i++)
        bench->slots += json_int64(json_member(json_member(json_array_get(workers, i), "slots"), "limit"), 0);
    if (exit_code != 0 || bench->slots > 0)
        return exit_code;
    return fail(EXIT_TROUBLE, "the cluster has no worker");
}

static void write_job(struct bench *bench, const struct cli_invocation *invocation)
{
    AUTO_JSON json_t *job = alloc_checked(json_copy(invocation->job));
    json_t *words = alloc_checked(json_array());
    for (size_t i = 0; i < invocation->operand_count; i++)
        json_array_append_new(words, json_from_bytes(slice_of(invocation->operands[i])));
    bool has_code = json_member(job, "code");
    if (!has_code && invocation->operand_count == 0)
        json_array_append_new(words, json_string("true"));
    json_object_set_new(job, has_code ? "args" : "argv", words);
    json_object_del(job, "bench");
    json_text_append(&bench->job, job);
    alloc_require(!bench->job.failed);
}

/* A job that fails may be fast, so it would make the figures look too good. */
static int require_ok(const sandq_result *result, struct error *error)
{
    const char *status = sandq_result_status(result), *reason = sandq_result_error_message(result);
    if (strcmp(status, "ok") == 0)
        return 0;
    return error_set(error, EINVAL, "a job was not ok but %s: %s", status,
                     reason ? reason : sandq_result_stderr(result, NULL));
}

/* The first round trip is not counted, since it may create a session or start an interpreter. */
static int time_round_trips(struct bench *bench, struct error *error)
{
    sandq_client *client = bench->request.client;
    for (int64_t i = 0; i <= bench->round_trips; i++) {
        AUTO_ANSWER sandq_result *result = NULL;
        double started_ms = clock_monotonic_ms();
        int status = sandq_call(client, SANDQ_QUEUE_INTERACTIVE, bench->job.data, bench->job.size,
                                SANDQ_FOREVER, &result);
        if (connection_check(client, status, error) < 0 || require_ok(result, error) < 0)
            return -error->number;
        if (i > 0)
            percentiles_add(&bench->delays, clock_monotonic_ms() - started_ms);
    }
    return 0;
}

static void add_usage(struct bench *bench, const json_t *result)
{
    const json_t *usage = json_member(result, "usage"), *timing = json_member(result, "timing");
    bench->cpu_ms += json_number_at(usage, "cpu_user_ms") + json_number_at(usage, "cpu_system_ms");
    bench->busy_ms += json_number_at(usage, "wall_ms") + json_number_at(timing, "setup_ms");
    if (json_member(result, "compile"))
        add_usage(bench, json_member(result, "compile"));
}

static int time_batch(struct bench *bench, struct error *error)
{
    sandq_client *client = bench->request.client;
    double started_ms = clock_monotonic_ms();
    for (int64_t sent = 0, answered = 0; answered < bench->jobs; answered++) {
        int status = 0;
        while (sent < bench->jobs && status == 0) {
            status = sandq_submit(client, SANDQ_QUEUE_BULK, bench->job.data, bench->job.size, NULL);
            sent += status == 0;
        }
        AUTO_ANSWER sandq_result *result = NULL;
        if (status == 0 || status == -EAGAIN)
            status = sandq_receive(client, SANDQ_FOREVER, &result);
        if (connection_check(client, status, error) < 0 || require_ok(result, error) < 0)
            return -error->number;
        AUTO_JSON json_t *parsed = outcome_parse(result);
        add_usage(bench, parsed);
    }
    bench->batch_ms = clock_monotonic_ms() - started_ms;
    return 0;
}

static json_t *figures_of(const struct bench *bench)
{
    json_t *figures = alloc_checked(json_pack("{sI}", "slots", (json_int_t)bench->slots));
    double jobs = (double)bench->jobs;
    if (bench->round_trips > 0)
        json_object_update_new(figures, json_pack("{sf sf sf}", "p50_ms", percentiles_at(&bench->delays, 0.5),
                                                  "p90_ms", percentiles_at(&bench->delays, 0.9), "p99_ms",
                                                  percentiles_at(&bench->delays, 0.99)));
    if (bench->jobs > 0)
        json_object_update_new(figures,
                               json_pack("{sf sf sf}", "jobs_per_second", 1e3 * jobs / bench->batch_ms,
                                         "cpu_ms", bench->cpu_ms / jobs, "slot_ms", bench->busy_ms / jobs));
    return figures;
}

static void print_for_people(const struct bench *bench, const json_t *figures)
{
    if (bench->round_trips > 0)
        printf("round trip  p50 %.1f ms, p90 %.1f ms, p99 %.1f ms (%" PRId64 " jobs, one at a time)\n",
               json_number_at(figures, "p50_ms"), json_number_at(figures, "p90_ms"),
               json_number_at(figures, "p99_ms"), bench->round_trips);
    if (bench->jobs == 0)
        return;
    double rate = json_number_at(figures, "jobs_per_second"), slot_ms = json_number_at(figures, "slot_ms");
    printf("rate        %.1f jobs/s (%" PRId64 " jobs at once)\n", rate, bench->jobs);
    printf("each job    %.1f ms of a slot, %.1f ms of CPU in the program\n", slot_ms,
           json_number_at(figures, "cpu_ms"));
    printf("slots       %.1f of %" PRId64 " busy, each good for %.1f jobs/s\n", rate * slot_ms / 1e3,
           bench->slots, 1e3 / slot_ms);
}

int command_bench(struct cli_invocation *invocation)
{
    const json_t *counts = json_member(invocation->job, "bench");
    CLEANUP(bench_release)
    struct bench bench = {
        .request.invocation = invocation,
        .round_trips = json_int64(json_member(counts, "round_trips"), DEFAULT_ROUND_TRIPS),
        .jobs = json_int64(json_member(counts, "jobs"), DEFAULT_JOBS),
    };
    write_job(&bench, invocation);
    int exit_code = count_slots(&bench);
    if (exit_code != 0)
        return exit_code;
    struct error error;
    if (time_round_trips(&bench, &error) < 0 || time_batch(&bench, &error) < 0)
        return fail_with(EXIT_TROUBLE, &error);

    AUTO_JSON json_t *figures = figures_of(&bench);
    if (!invocation->json) {
        print_for_people(&bench, figures);
    } else {
        json_dumpf(figures, stdout, JSON_REAL_PRECISION(6));
        putchar('\n');
    }
    return EXIT_SUCCESS;
}
