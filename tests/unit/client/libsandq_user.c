/*
 * usage: libsandq_user (kafka | WORKER_PATH)
 *
 * Uses libsandq as any program would. It needs a cluster or a worker, so tests/e2e/clients/test_libsandq.py
 * runs it.
 */
#include <sandq/sandq.h>

#include <errno.h>
#include <poll.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

enum {
    TIMEOUT_MS = 60000,
};

static const char *target;

/* The library has an internal function of this name, which must not clash in a static link. */
int buffer_append(void);
int buffer_append(void)
{
    abort();
}

static int connect_to_target(sandq_client *client)
{
    return strcmp(target, "kafka") == 0 ? sandq_connect(client) : sandq_connect_local(client, target);
}

static int connect_client(void **state)
{
    *state = sandq_client_new();
    return connect_to_target(*state);
}

static int destroy_client(void **state)
{
    sandq_client_destroy(*state);
    return 0;
}

static sandq_result *call(sandq_client *client, const char *job)
{
    sandq_result *result = NULL;
    assert_int_equal(sandq_call(client, SANDQ_QUEUE_INTERACTIVE, job, strlen(job), TIMEOUT_MS, &result), 0);
    return result;
}

static int submit(sandq_client *client, const char *job, void *user_data)
{
    return sandq_submit(client, SANDQ_QUEUE_BULK, job, strlen(job), user_data);
}

static bool becomes_readable(const sandq_client *client)
{
    return poll(&(struct pollfd){.fd = sandq_fd(client), .events = POLLIN}, 1, TIMEOUT_MS) == 1;
}

static void a_result_has_the_exact_output(void **state)
{
    sandq_result *result =
        call(*state, "{\n\"command\": \"printf 'a\\\\0\\\\377'; echo b >&2; exit 3\"\r\n}");
    size_t size;
    assert_memory_equal(sandq_result_stdout(result, &size), "a\0\377", 4);
    assert_int_equal(size, 3);
    assert_string_equal(sandq_result_stderr(result, NULL), "b\n");
    assert_string_equal(sandq_result_status(result), "failed");
    assert_int_equal(sandq_result_exit_code(result), 3);
    assert_int_equal(sandq_result_signal(result), 0);
    assert_null(sandq_result_error_code(result));
    assert_non_null(strstr(sandq_result_json(result, NULL), "\"usage\""));
    sandq_result_destroy(result);
}

static void expect_rejection(sandq_client *client, const char *job, const char *code, const char *in_result)
{
    sandq_result *result = call(client, job);
    assert_string_equal(sandq_result_status(result), "rejected");
    assert_string_equal(sandq_result_error_code(result), code);
    assert_non_null(sandq_result_error_message(result));
    assert_non_null(strstr(sandq_result_json(result, NULL), in_result));
    assert_int_equal(sandq_result_exit_code(result), -1);
    assert_string_equal(sandq_result_stdout(result, NULL), "");
    sandq_result_destroy(result);
}

static void a_bad_job_is_a_result_and_no_error(void **state)
{
    expect_rejection(*state, "", "invalid_json", "\"topic\":\"client\"");
    expect_rejection(*state, "{\"id\":\"mine\",\n\"code\":\"a\nb\"}", "invalid_json", "\"id\":\"mine\"");
    expect_rejection(*state, "[]", "invalid_job", "\"topic\":\"client\"");
    expect_rejection(*state, "{\"code\":\"\",\"of_a_later_release\":1}", "invalid_job", "of_a_later_release");
}

/* The jobs are large, so that there are more than the library will hold at once. */
static void an_event_loop_gets_each_result_once(void **state)
{
    sandq_client *client = *state;
    static char job[900000];
    snprintf(job, sizeof job, "%-*s}", (int)sizeof job - 2, "{\"command\":\"true\"");

    int answers[60] = {0};
    size_t sent = 0, count = sizeof answers / sizeof *answers;
    for (;;) {
        int status = 0;
        while (sent < count && (status = submit(client, job, &answers[sent])) == 0)
            sent++;
        assert_true(status == 0 || status == -EAGAIN);
        if (sandq_pending(client) == 0)
            break;
        assert_true(becomes_readable(client));
        for (sandq_result *result; (status = sandq_receive(client, 0, &result)) > 0;
             sandq_result_destroy(result)) {
            assert_string_equal(sandq_result_status(result), "ok");
            ++*(int *)sandq_result_user_data(result);
        }
        assert_int_equal(status, 0);
    }
    for (size_t i = 0; i < count; i++)
        assert_int_equal(answers[i], 1);
}

static void a_call_keeps_the_results_of_other_jobs(void **state)
{
    sandq_client *client = *state;
    assert_int_equal(submit(client, "not a job", client), 0);
    sandq_result_destroy(call(client, "{\"command\":\"true\"}"));

    sandq_result *result = NULL;
    assert_true(becomes_readable(client));
    assert_int_equal(sandq_receive(client, 0, &result), 1);
    assert_ptr_equal(sandq_result_user_data(result), client);
    sandq_result_destroy(result);
    assert_int_equal(sandq_receive(client, SANDQ_FOREVER, &result), 0);
}

static void the_result_of_a_call_that_timed_out_is_dropped(void **state)
{
    sandq_client *client = *state;
    const char *slow = "{\"session\":\"libsandq-user\",\"command\":\"sleep 0.5\"}";
    sandq_result *result = NULL;
    assert_int_equal(sandq_call(client, SANDQ_QUEUE_INTERACTIVE, slow, strlen(slow), 1, &result), -ETIMEDOUT);
    sandq_result_destroy(call(client, "{\"session\":\"libsandq-user\",\"command\":\"true\"}"));
    assert_int_equal(sandq_pending(client), 0);
    assert_int_equal(sandq_receive(client, 0, &result), 0);
}

static void only_the_job_that_was_meant_is_cancelled(void **state)
{
    int first, second;
    const char *job =
        "{\"id\":1,\"tenant\":\"c\",\"command\":\"sleep 600\",\"limits\":{\"timeout_ms\":600000}}";
    assert_int_equal(submit(*state, job, &second), 0);
    assert_int_equal(submit(*state, job, &first), 0);
    for (int *target_job = &first; target_job; target_job = target_job == &first ? &second : NULL) {
        sandq_result *result = NULL;
        assert_int_equal(sandq_cancel(*state, target_job), 0);
        assert_int_equal(sandq_receive(*state, TIMEOUT_MS, &result), 1);
        assert_ptr_equal(sandq_result_user_data(result), target_job);
        assert_string_equal(sandq_result_status(result), "cancelled");
        sandq_result_destroy(result);
        assert_int_equal(sandq_cancel(*state, target_job), -ENOENT);
    }
    assert_int_equal(sandq_pending(*state), 0);
}

struct events_seen {
    bool output, creation;
};

static void note_event(void *context, const sandq_event *event)
{
    struct events_seen *seen = context;
    size_t size;
    if (strcmp(sandq_event_type(event), "session.created") == 0)
        seen->creation |= strstr(sandq_event_json(event, NULL), "libsandq-events") != NULL;
    if (sandq_event_user_data(event) != seen)
        return;
    assert_string_equal(sandq_event_stream(event), "stderr");
    assert_memory_equal(sandq_event_bytes(event, &size), "\377", 2);
    assert_int_equal(size, 1);
    assert_int_equal(sandq_event_offset(event), 0);
    assert_int_equal(sandq_event_attempt(event), 1);
    seen->output = true;
}

static void the_first_events_are_not_missed(void **state)
{
    (void)state;
    struct events_seen seen = {false, false};
    sandq_client *client = sandq_client_new();
    assert_int_equal(sandq_watch_events(client, SANDQ_EVENTS_ALL, note_event, &seen), 0);
    assert_int_equal(connect_to_target(client), 0);
    assert_int_equal(sandq_watch_events(client, SANDQ_EVENTS_OWN, note_event, &seen), -EISCONN);

    char job[256];
    snprintf(job, sizeof job, "{\"session\":\"libsandq-events-%d\",\"live_output\":true,\"command\":\"%s\"}",
             (int)getpid(), "printf '\\\\377' >&2; sleep 600");
    assert_int_equal(submit(client, job, &seen), 0);
    sandq_result *result = NULL;
    while (!seen.output || !seen.creation) {
        assert_true(becomes_readable(client));
        assert_int_equal(sandq_receive(client, 0, &result), 0);
    }
    assert_int_equal(sandq_cancel(client, &seen), 0);
    assert_int_equal(sandq_receive(client, TIMEOUT_MS, &result), 1);
    sandq_result_destroy(result);
    sandq_client_destroy(client);
}

static int stop_at_once(void *context, uint64_t bytes_done)
{
    (void)context;
    (void)bytes_done;
    return 1;
}

static void a_file_of_several_records_goes_up_and_comes_down(void **state)
{
    const char *put = "{\"op\":\"file.write\",\"session\":\"libsandq-user\",\"path\":\"f\",\"mode\":\"444\"}";
    const char *get = "{\"op\":\"file.read\",\"session\":\"libsandq-user\",\"path\":\"f\"}";
    FILE *source = tmpfile(), *copy = tmpfile();
    for (int i = 0; i < 300000; i++)
        fprintf(source, "%d\n", i);
    rewind(source);

    sandq_result *result = NULL;
    assert_int_equal(sandq_upload(*state, get, strlen(get), fileno(source), NULL, NULL, &result), -EINVAL);
    assert_int_equal(sandq_upload(*state, put, strlen(put), fileno(source), NULL, NULL, &result), 0);
    assert_string_equal(sandq_result_status(result), "ok");
    sandq_result_destroy(result);
    assert_int_equal(sandq_download(*state, get, strlen(get), fileno(copy), stop_at_once, NULL, &result),
                     -ECANCELED);
    assert_int_equal(sandq_download(*state, get, strlen(get), fileno(copy), NULL, NULL, &result), 0);
    sandq_result_destroy(result);

    rewind(copy);
    int count = 0;
    for (char line[16]; fgets(line, sizeof line, copy); count++)
        assert_int_equal(strtol(line, NULL, 10), count);
    assert_int_equal(count, 300000);
    fclose(source);
    fclose(copy);

    int ends[2];
    assert_int_equal(pipe(ends), 0);
    close(ends[0]);
    assert_int_equal(sandq_download(*state, get, strlen(get), ends[1], NULL, NULL, &result), -EPIPE);
    close(ends[1]);
    assert_int_equal(sandq_pending(*state), 0);
}

static void pending_jobs_are_bounded(void **state)
{
    int status;
    while ((status = submit(*state, "", NULL)) == 0)
        assert_in_range(sandq_pending(*state), 1, 65536);
    assert_int_equal(status, -EAGAIN);
}

static void misuse_is_an_error_with_a_message(void **state)
{
    assert_int_equal(sandq_set(*state, "namespace", "late"), -EISCONN);
    assert_int_equal(sandq_connect(*state), -EISCONN);
    assert_int_equal(sandq_submit(*state, (enum sandq_queue)7, "{}", 2, NULL), -EINVAL);

    sandq_client *client = sandq_client_new();
    assert_int_equal(submit(client, "{}", NULL), -ENOTCONN);
    assert_int_equal(sandq_set(client, "kafak", "x"), -ENOENT);
    assert_non_null(strstr(sandq_error(client), "'kafka'"));
    assert_int_equal(sandq_connect_local(client, "/no/such/worker"), -ENOENT);
    assert_non_null(strstr(sandq_error(client), "/no/such/worker"));
    sandq_client_destroy(client);
    sandq_client_destroy(NULL);
    sandq_result_destroy(NULL);
}

/* SIGPIPE is at its default here, and would end the test. */
static void a_worker_that_is_gone_raises_no_signal(void **state)
{
    (void)state;
    sandq_client *client = sandq_client_new();
    sandq_result *result = NULL;
    assert_int_equal(sandq_connect_local(client, "false"), 0);
    assert_true(becomes_readable(client));
    assert_int_equal(sandq_receive(client, 0, &result), -EPIPE);
    assert_int_equal(submit(client, "{}", NULL), 0);
    assert_int_equal(sandq_receive(client, SANDQ_FOREVER, &result), -EPIPE);
    assert_string_equal(sandq_error(client), "the local worker exited with code 1");
    sandq_client_destroy(client);
}

#define CONNECTED(test) cmocka_unit_test_setup_teardown(test, connect_client, destroy_client)

int main(int argc, char **argv)
{
    if (argc != 2)
        return EXIT_FAILURE;
    target = argv[1];
    const struct CMUnitTest tests[] = {
        CONNECTED(a_result_has_the_exact_output),
        CONNECTED(a_bad_job_is_a_result_and_no_error),
        CONNECTED(an_event_loop_gets_each_result_once),
        CONNECTED(a_call_keeps_the_results_of_other_jobs),
        CONNECTED(the_result_of_a_call_that_timed_out_is_dropped),
        CONNECTED(only_the_job_that_was_meant_is_cancelled),
        CONNECTED(a_file_of_several_records_goes_up_and_comes_down),
        cmocka_unit_test(the_first_events_are_not_missed),
        CONNECTED(pending_jobs_are_bounded),
        CONNECTED(misuse_is_an_error_with_a_message),
        cmocka_unit_test(a_worker_that_is_gone_raises_no_signal),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
