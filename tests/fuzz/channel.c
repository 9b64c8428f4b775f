/*
 * The channel, as an agent that was taken over could use it. The input's first byte picks what the worker has
 * asked for. The rest is a script of frames in a short form, which a mutation seldom breaks, and of raw
 * bytes.
 */
#include "common/alloc/alloc.h"
#include "common/json/text.h"
#include "tests/fuzz/fuzz.h"
#include "worker/runtime/driver/driver.h"
#include "worker/sandbox/file_reading.h"
#include "worker/sandbox/ports.h"
#include "worker/sandbox/process.h"

#include <sys/socket.h>

enum {
    RAW_BYTES = 0, /* in the place of a frame's type */
    INBOUND_BIT = 0x80,
    ALSO_A_PROCESS = 0x10,
    ALSO_A_PORT = 0x20,
    SMALL_BOUND = 16,
};

static const struct limits limits = {{1000, LIMIT_UNSET, 64, 1000, 8, 16, SMALL_BOUND}};
static const char *const words[] = {"a", NULL};

static struct world {
    struct runtime runtime;
    struct container container;
    int agent_fd;
    struct sandbox *sandbox;
    struct process *process;
    struct port_connection *connection;
    bool has_answer, process_has_ended;
} world;

static int create(struct runtime *runtime, UNUSED const struct sandbox_spec *spec,
                  struct container **container, UNUSED struct error *error)
{
    int ends[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    world.container = (struct container){.runtime = runtime, .channel_fd = ends[0]};
    world.agent_fd = ends[1];
    *container = &world.container;
    return 0;
}

static void destroy(struct container *container)
{
    close(container->channel_fd);
}

static void on_lost(UNUSED void *context, UNUSED enum sandbox_loss loss, const char *reason)
{
    REQUIRE(world.sandbox && reason);
    sandbox_destroy(TAKE_PTR(world.sandbox));
}

static void note_answer(void)
{
    REQUIRE(world.sandbox && !world.has_answer);
    world.has_answer = true;
}

static void on_ended(UNUSED void *context, struct program_end *end)
{
    note_answer();
    REQUIRE(end->out.head.size <= SMALL_BOUND && end->exit_code >= -1 && end->exit_code <= UINT8_MAX);
    AUTO_JSON json_t *rendered = json_object();
    REQUIRE(output_render(&end->out, "stdout", SIZE_MAX, rendered));
}

static void on_collected(UNUSED void *context, const struct collected_file *files, size_t count,
                         UNUSED bool incomplete)
{
    note_answer();
    size_t content_bytes = 0;
    for (size_t i = 0; i < count; i++)
        content_bytes += files[i].content.size;
    REQUIRE(count <= 2 && content_bytes <= SMALL_BOUND);
}

static void on_read(UNUSED void *context, const struct file_reading *reading)
{
    note_answer();
    REQUIRE(reading->number || reading->bytes.size <= SMALL_BOUND);
}

static void on_listed(UNUSED void *context, const struct file_answer *answer)
{
    note_answer();
    struct slice rest = answer->bytes;
    for (struct file_entry entry; file_take_entry(&rest, &entry);)
        REQUIRE(strlen(entry.name) + strlen(entry.target) < answer->bytes.size);
}

static void on_process_ended(UNUSED void *context, UNUSED struct program_end *end)
{
    REQUIRE(world.sandbox && !TAKE_AND_LEAVE(world.process_has_ended, true));
}

static void on_port_changed(UNUSED void *context)
{
    REQUIRE(port_connection_received(world.connection).size <= TUNNEL_WINDOW_BYTES);
    port_connection_consume(world.connection, port_connection_received(world.connection).size);
}

static void ask(uint8_t choice)
{
    switch (choice % 4) {
    case 0:
        sandbox_run(world.sandbox,
                    &(struct program_spec){.argv = words, .input = slice_of("a"), .limits = limits}, on_ended,
                    NULL);
        break;
    case 1:
        sandbox_collect(
            world.sandbox,
            &(struct collect_spec){.globs = words, .max_files = 2, .max_content_bytes = SMALL_BOUND},
            on_collected, NULL);
        break;
    case 2:
        sandbox_read_file(world.sandbox,
                          &(struct file_reading_spec){.path = "a",
                                                      .length = FILE_ABSENT,
                                                      .most = 100,
                                                      .wants_digest = true,
                                                      .kept_bytes = SMALL_BOUND},
                          on_read, NULL);
        break;
    default:
        sandbox_file_request(world.sandbox, &(struct file_request){.arguments = words, .max_answer = 200},
                             on_listed, NULL);
    }
}

static void say(uint8_t type, uint8_t stream, struct slice payload)
{
    AUTO_BUFFER struct buffer bytes = {0};
    if (type == RAW_BYTES)
        buffer_append(&bytes, payload.data, payload.size);
    else
        frame_append(&bytes, type,
                     stream & INBOUND_BIT ? INBOUND_STREAM_BIT | (stream ^ INBOUND_BIT) : stream,
                     payload.data, payload.size);
    send(world.agent_fd, bytes.data, bytes.size, MSG_NOSIGNAL);
    event_base_loop(world.runtime.base, EVLOOP_NONBLOCK);
}

void fuzz_one(struct slice input)
{
    static const struct runtime_driver driver = {.create = create, .destroy = destroy};
    static const struct process_hooks hooks = {.ended = on_process_ended};
    world = (struct world){
        .runtime = {.driver = &driver, .base = alloc_checked(event_base_new()), .needs_reports = true}};
    world.sandbox =
        sandbox_new(&world.runtime, &(struct sandbox_spec){.limits = limits, .workdir = "/w"}, on_lost, NULL);
    struct trigger *port_changed = trigger_new(world.runtime.base, on_port_changed, NULL);

    uint8_t choice = take_byte(&input);
    ask(choice);
    if (choice & (ALSO_A_PROCESS | ALSO_A_PORT))
        say(FRAME_READY, STREAM_SANDBOX, slice_of(""));
    if (choice & ALSO_A_PROCESS) {
        world.process = process_start(
            world.sandbox, &(struct process_spec){.argv = words, .has_control = true}, &hooks, NULL);
        process_watch(world.process, &limits);
        process_write(world.process, slice_of("a"));
        process_unwatch(world.process);
    }
    if (choice & ALSO_A_PORT)
        world.connection = port_connection_open(world.sandbox, 1, port_changed);

    while (world.sandbox && input.size > 0) {
        uint8_t type = take_byte(&input), stream = take_byte(&input), size = take_byte(&input);
        say(type, stream, take_bytes(&input, size));
    }

    sandbox_destroy(TAKE_PTR(world.sandbox));
    process_release(world.process);
    port_connection_close(world.connection);
    trigger_destroy(port_changed);
    close(world.agent_fd);
    event_base_free(world.runtime.base);
}
