/* The worker's side of a sandbox, with the test in the place of the runtime and of the agent. */
#include "worker/sandbox/sandbox.h"

#include "worker/guest/channel/channel.h"
#include "worker/guest/channel/messages.h"
#include "worker/runtime/driver/driver.h"
#include "worker/sandbox/process.h"
#include "worker/services/network/proxy.h"

#include <sys/mman.h>
#include <sys/socket.h>

#include "tests/unit/unit.h"

static const struct limits limits = {{1000, LIMIT_UNSET, 64, 1000, 8, 16, 4}};

static struct world {
    struct runtime runtime;
    struct container container;
    int agent_fd;
    bool refuse;
    container_updated_fn *updated;
    void *update_context;

    struct sandbox *sandbox;
    int answers, losses;
    enum sandbox_loss loss;
    char text[512]; /* what the last callback was told */
} world;

static int create(struct runtime *runtime, UNUSED const struct sandbox_spec *spec,
                  struct container **container, struct error *error)
{
    int ends[2];
    if (world.refuse || socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) < 0)
        return error_set(error, EIO, "refused");
    world.container = (struct container){.runtime = runtime, .channel_fd = ends[0]};
    world.agent_fd = ends[1];
    *container = &world.container;
    return 0;
}

static void update(UNUSED struct container *container, UNUSED const struct limits *wanted,
                   container_updated_fn *updated, void *context)
{
    world.updated = updated;
    world.update_context = context;
}

static void destroy(struct container *container)
{
    close(container->channel_fd);
}

static const struct runtime_driver driver = {.create = create, .update = update, .destroy = destroy};

static void on_lost(UNUSED void *context, enum sandbox_loss loss, const char *reason)
{
    world.losses++;
    world.loss = loss;
    snprintf(world.text, sizeof world.text, "%s", reason);
    sandbox_destroy(TAKE_PTR(world.sandbox));
}

static void on_done(UNUSED void *context, const struct error *failure)
{
    world.answers++;
    snprintf(world.text, sizeof world.text, "%s", failure ? failure->message : "done");
}

static void on_ended(UNUSED void *context, struct program_end *end)
{
    world.answers++;
    sandbox_destroy(TAKE_PTR(world.sandbox));
    snprintf(world.text, sizeof world.text, "%s/%d%s", buffer_slice(&end->out.head).data, (int)end->out.total,
             end->cancelled ? " cancelled" : "");
}

static void on_collected(UNUSED void *context, const struct collected_file *files, size_t count,
                         bool incomplete)
{
    world.answers++;
    AUTO_BUFFER struct buffer text = {0};
    for (size_t i = 0; i < count; i++)
        buffer_printf(&text, "%s=%s ", files[i].path.data,
                      files[i].content.data ? files[i].content.data : "-");
    snprintf(world.text, sizeof world.text, "%s%s", buffer_slice(&text).data, incomplete ? "..." : "");
}

static void settle(void)
{
    for (int i = 0; i < 4; i++)
        event_base_loop(world.runtime.base, EVLOOP_NONBLOCK);
}

static void say(uint32_t type, uint32_t stream, const void *payload, size_t size)
{
    AUTO_BUFFER struct buffer bytes = {0};
    frame_append(&bytes, type, stream, payload, size);
    assert_int_equal(send(world.agent_fd, bytes.data, bytes.size, MSG_NOSIGNAL), bytes.size);
    settle();
}

/* How many frames of this type the agent has been sent since the last call. */
static int heard(uint32_t type)
{
    CLEANUP(frame_reader_release) struct frame_reader reader = {0};
    char bytes[4096];
    for (ssize_t got; (got = read(world.agent_fd, bytes, sizeof bytes)) > 0;)
        buffer_append(&reader.bytes, bytes, (size_t)got);
    int count = 0;
    for (struct frame frame; frame_reader_next(&reader, &frame) > 0;)
        count += frame.type == type;
    return count;
}

static void open_sandbox(void)
{
    close_at(&world.agent_fd);
    world.sandbox =
        sandbox_new(&world.runtime, &(struct sandbox_spec){.limits = limits, .workdir = "/w"}, on_lost, NULL);
}

static void start_program(void)
{
    open_sandbox();
    const struct program_spec program = {.argv = (const char *const[]){"true", NULL}, .limits = limits};
    sandbox_run(world.sandbox, &program, on_ended, NULL);
    say(FRAME_READY, STREAM_SANDBOX, NULL, 0);
}

static int set_up(UNUSED void **state)
{
    world = (struct world){.runtime = {.driver = &driver, .base = event_base_new(), .needs_reports = true},
                           .agent_fd = -1};
    return 0;
}

static int tear_down(UNUSED void **state)
{
    sandbox_destroy(world.sandbox);
    close_at(&world.agent_fd);
    event_base_free(world.runtime.base);
    return 0;
}

TEST(a_refusal_is_told_from_the_loop)
{
    world.refuse = true;
    open_sandbox();
    sandbox_await(world.sandbox, on_done, NULL);
    assert_int_equal(world.losses, 0);
    settle();
    assert_int_equal(world.losses, 1);
    assert_int_equal(world.loss, SANDBOX_NOT_STARTED);
    assert_int_equal(world.answers, 0);
}

TEST(the_reason_outlasts_the_channel)
{
    open_sandbox();
    AUTO_BUFFER struct buffer bytes = {0};
    frame_append(&bytes, FRAME_BAD_WORKDIR, STREAM_SANDBOX, "taken", 5);
    assert_int_equal(write(world.agent_fd, bytes.data, bytes.size), bytes.size);
    close_at(&world.agent_fd);
    sandbox_write_file(world.sandbox, "file", 0644, slice_of("x"), on_done, NULL);
    settle();
    assert_int_equal(world.loss, SANDBOX_BAD_WORKDIR);
    assert_string_equal(world.text, "taken");
}

TEST(await_answers_from_the_loop_once_the_agent_is_up)
{
    open_sandbox();
    sandbox_await(world.sandbox, on_done, NULL);
    settle();
    assert_int_equal(world.answers, 0);
    say(FRAME_READY, STREAM_SANDBOX, NULL, 0);
    sandbox_await(world.sandbox, on_done, NULL);
    assert_int_equal(world.answers, 1);
    settle();
    assert_int_equal(world.answers, 2);
}

TEST(output_is_cut_whatever_the_agent_sends)
{
    start_program();
    say(FRAME_STDOUT, 1, "0123456789", 10);
    sandbox_cancel(world.sandbox);
    assert_int_equal(heard(FRAME_KILL), 1);
    const struct subprocess_end end = {.end_reason = END_KILLED, .exit_code = -1, .signal = 9};
    say(FRAME_ENDED, 1, &end, sizeof end);
    assert_string_equal(world.text, "0123/10 cancelled");
    assert_int_equal(world.losses, 0);
}

TEST(nonsense_loses_the_sandbox)
{
    static const struct subprocess_end ends[] = {
        {.end_reason = END_REASON_COUNT}, {.exit_code = 256},   {.exit_code = -1},
        {.usage.wall_us = INT64_MAX},     {.error_number = -1}, {.signal = 9},
    };
    static const struct output_span early_gap = {FRAME_STDOUT, 1}, gap_in_nothing = {FRAME_READY, 1};
    const struct frame frames[] = {
        {0, 1, {"", 0}},
        {FRAME_READY, STREAM_SANDBOX, {"", 0}},
        {FRAME_FATAL, 1, {"nothing ran", 11}},
        {FRAME_STDOUT, 2, {"x", 1}},
        {FRAME_ENDED, 1, {"short", 5}},
        {FRAME_SKIPPED, 1, {(const char *)&early_gap, sizeof early_gap}},
        {FRAME_SKIPPED, 1, {(const char *)&gap_in_nothing, sizeof gap_in_nothing}},
    };
    for (size_t i = 0; i < LENGTH_OF(frames) + LENGTH_OF(ends); i++) {
        start_program();
        if (i < LENGTH_OF(frames))
            say(frames[i].type, frames[i].stream, frames[i].payload.data, frames[i].payload.size);
        else
            say(FRAME_ENDED, 1, &ends[i - LENGTH_OF(frames)], sizeof *ends);
        assert_int_equal(world.losses, i + 1);
        assert_int_equal(world.loss, SANDBOX_DIED);
    }
    assert_int_equal(world.answers, 0);
}

static void say_file(const char *path, const char *content)
{
    AUTO_BUFFER struct buffer bytes = {0};
    frame_append(&bytes, FRAME_FILE_PATH, 0, path, strlen(path));
    frame_append(&bytes, FRAME_FILE_DATA, 0, content, strlen(content));
    frame_append(&bytes, FRAME_FILE_END, 0, NULL, 0);
    say(FRAME_STDOUT, 1, bytes.data, bytes.size);
}

TEST(collecting_stops_at_its_bounds)
{
    open_sandbox();
    const struct collect_spec spec = {(const char *const[]){"*", NULL}, 3, 5, 1000};
    sandbox_collect(world.sandbox, &spec, on_collected, NULL);
    say(FRAME_READY, STREAM_SANDBOX, NULL, 0);
    say_file("c", "123");
    say_file("a", "456");
    say_file("b", "78");
    assert_int_equal(heard(FRAME_KILL), 0);
    say_file("d", "");
    say_file("e", "");
    assert_int_equal(heard(FRAME_KILL), 1);
    say(FRAME_ENDED, 1, &(struct subprocess_end){0}, sizeof(struct subprocess_end));
    assert_string_equal(world.text, "a=- b=78 c=123 ...");
}

TEST(the_disk_is_put_back_when_the_runtime_refuses_new_limits)
{
    open_sandbox();
    struct limits larger = limits;
    larger.of[LIMIT_DISK_MIB] *= 2;
    sandbox_set_limits(world.sandbox, &larger, on_done, NULL);
    say(FRAME_READY, STREAM_SANDBOX, NULL, 0);
    assert_int_equal(heard(FRAME_RESIZE_DISK), 1);
    say(FRAME_RESIZED, STREAM_SANDBOX, &(int32_t){0}, sizeof(int32_t));

    world.updated(world.update_context, &(struct error){EBUSY, "busy"});
    assert_int_equal(heard(FRAME_RESIZE_DISK), 1);
    assert_int_equal(world.answers, 0);
    say(FRAME_RESIZED, STREAM_SANDBOX, &(int32_t){0}, sizeof(int32_t));
    assert_string_equal(world.text, "busy");
}

TEST(an_agent_that_does_not_read_its_proxys_answers_is_not_read)
{
    struct error error;
    const struct grant grant = {.kind = GRANT_FULL};
    const struct sandbox_spec spec = {.limits = limits, .workdir = "/w"};
    struct network *network;
    assert_int_equal(network_open(world.runtime.base, &(struct settings){0}, &network, &error), 0);
    world.sandbox = sandbox_new(&world.runtime, &spec, on_lost, NULL);
    sandbox_set_network(world.sandbox, &network_proxy, network, &grant);
    const struct program_spec program = {.argv = (const char *const[]){"true", NULL}, .limits = limits};
    sandbox_run(world.sandbox, &program, on_ended, NULL);
    say(FRAME_READY, STREAM_SANDBOX, NULL, 0);

    /* Each of these is refused, with an answer several times its size. */
    AUTO_BUFFER struct buffer requests = {0};
    for (uint32_t stream = 0; stream < TUNNEL_MAX_COUNT; stream++) {
        frame_append(&requests, FRAME_TUNNEL_OPEN, stream, NULL, 0);
        frame_append(&requests, FRAME_TUNNEL_DATA, stream, "?", 1);
        frame_append(&requests, FRAME_TUNNEL_RESET, stream, NULL, 0);
    }
    int rounds = 0;
    for (; send(world.agent_fd, requests.data, requests.size, MSG_NOSIGNAL) > 0; settle())
        assert_in_range(++rounds, 1, 1000);

    int closed = 0;
    CLEANUP(channel_release) struct channel agent = {.read_fd = world.agent_fd};
    for (int reads = 0; reads < rounds && channel_fill(&agent) == 0; reads++, settle())
        for (struct frame frame; frame_reader_next(&agent.incoming, &frame) > 0;)
            closed += frame.type == FRAME_TUNNEL_CLOSE;
    assert_int_equal(closed, rounds * TUNNEL_MAX_COUNT);

    sandbox_destroy(TAKE_PTR(world.sandbox));
    network_close(network);
}

static void start_reading(int fd, uint64_t size)
{
    open_sandbox();
    const struct program_spec program = {.argv = (const char *const[]){"cat", NULL},
                                         .input_file = &(struct input_file){fd, size},
                                         .limits = limits};
    sandbox_run(world.sandbox, &program, on_ended, NULL);
    say(FRAME_READY, STREAM_SANDBOX, NULL, 0);
}

/* The bytes of input that the agent is sent until the worker stops, and the type of the last frame. */
static size_t input_heard(uint32_t *last_type)
{
    size_t total = 0;
    CLEANUP(channel_release) struct channel agent = {.read_fd = world.agent_fd};
    for (int reads = 0; reads < 64 && channel_fill(&agent) == 0; reads++, settle()) {
        for (struct frame frame; frame_reader_next(&agent.incoming, &frame) > 0; *last_type = frame.type)
            total += frame.type == FRAME_INPUT ? frame.payload.size : 0;
    }
    return total;
}

TEST(a_file_is_sent_as_credit_comes)
{
    AUTO_CLOSE int fd = memfd_create("input", MFD_CLOEXEC);
    assert_int_equal(ftruncate(fd, INPUT_WINDOW_BYTES + 100), 0);
    start_reading(fd, INPUT_WINDOW_BYTES + 100);
    uint32_t last = 0;
    assert_int_equal(input_heard(&last), INPUT_WINDOW_BYTES);
    say(FRAME_INPUT_CREDIT, 1, &(uint32_t){99}, sizeof(uint32_t));
    assert_int_equal(input_heard(&last), 99);
    assert_int_equal(last, FRAME_INPUT);
    say(FRAME_INPUT_CREDIT, 1, &(uint32_t){99}, sizeof(uint32_t));
    assert_int_equal(input_heard(&last), 1);
    assert_int_equal(last, FRAME_INPUT_END);

    say(FRAME_INPUT_CREDIT, 1, &(uint32_t){INPUT_WINDOW_BYTES}, sizeof(uint32_t));
    assert_int_equal(world.losses, 1);
}

TEST(a_file_that_falls_short_is_never_passed_off_as_whole)
{
    AUTO_CLOSE int fd = memfd_create("input", MFD_CLOEXEC);
    assert_int_equal(ftruncate(fd, 10), 0);
    start_reading(fd, 11);
    uint32_t last = 0;
    assert_int_equal(input_heard(&last), 10);
    assert_int_equal(last, FRAME_KILL);
}

static struct process *start_process(void)
{
    static const struct process_hooks hooks = {.ended = on_ended};
    open_sandbox();
    say(FRAME_READY, STREAM_SANDBOX, NULL, 0);
    const struct process_spec spec = {.argv = (const char *const[]){"cat", NULL}};
    return process_start(world.sandbox, &spec, &hooks, NULL);
}

TEST(nonsense_about_a_process_loses_the_sandbox)
{
    static const uint32_t timeout = END_TIMEOUT;
    static const struct subprocess_end end = {0};
    const struct frame frames[] = {
        {FRAME_STDOUT, 1, {"before it started", 17}},
        {FRAME_ENDED, 1, {(const char *)&end, sizeof end}},
        {FRAME_ALARM, 1, {(const char *)&timeout, sizeof timeout}},
        {FRAME_MEASURED, 1, {(const char *)&end.usage, sizeof end.usage}},
        {FRAME_CONTROL_CREDIT, 1, {"\1\0\0\0", 4}},
        {FRAME_STARTED, 2, {"\2\0\0\0", 4}},
    };
    for (size_t i = 0; i < LENGTH_OF(frames); i++) {
        struct process *process = start_process();
        say(frames[i].type, frames[i].stream, frames[i].payload.data, frames[i].payload.size);
        assert_int_equal(world.losses, i + 1);
        process_write(process, slice_of("too late"));
        process_release(process);
    }
    assert_int_equal(world.answers, 0);
}

TEST(a_released_process_is_killed_and_its_last_frames_are_no_nonsense)
{
    process_release(start_process());
    assert_int_equal(heard(FRAME_KILL), 1);
    say(FRAME_STARTED, 1, &(int32_t){2}, sizeof(int32_t));
    say(FRAME_STDOUT, 1, "x", 1);
    say(FRAME_ENDED, 1, &(struct subprocess_end){0}, sizeof(struct subprocess_end));
    assert_int_equal(world.answers + world.losses, 0);
}

#define IN_A_WORLD(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_A_WORLD(a_refusal_is_told_from_the_loop),
        IN_A_WORLD(the_reason_outlasts_the_channel),
        IN_A_WORLD(await_answers_from_the_loop_once_the_agent_is_up),
        IN_A_WORLD(output_is_cut_whatever_the_agent_sends),
        IN_A_WORLD(nonsense_loses_the_sandbox),
        IN_A_WORLD(a_file_is_sent_as_credit_comes),
        IN_A_WORLD(a_file_that_falls_short_is_never_passed_off_as_whole),
        IN_A_WORLD(nonsense_about_a_process_loses_the_sandbox),
        IN_A_WORLD(a_released_process_is_killed_and_its_last_frames_are_no_nonsense),
        IN_A_WORLD(an_agent_that_does_not_read_its_proxys_answers_is_not_read),
        IN_A_WORLD(collecting_stops_at_its_bounds),
        IN_A_WORLD(the_disk_is_put_back_when_the_runtime_refuses_new_limits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
