/* The proxy, with the test as an agent that breaks the rules. The loop never runs, so nothing is dialled. */
#include "worker/services/network/proxy.h"

#include "tests/unit/unit.h"
#include "worker/guest/channel/messages.h"

enum {
    NUMBER = 3,
    FIRST = NUMBER * TUNNEL_MAX_COUNT,
};

static struct world {
    struct event_base *base;
    struct network *network;
    struct grant grant;
    struct channel channel;
    struct proxy *proxy;
} world;

static int set_up(UNUSED void **state)
{
    static const struct settings settings = {0};
    struct error error;
    world = (struct world){.base = loop_new()};
    assert_int_equal(network_open(world.base, &settings, &world.network, &error), 0);
    const struct proxy_setup setup = {world.network, &world.grant, &world.channel, NULL, NULL};
    world.proxy = network_proxy.start(&setup, NUMBER);
    return 0;
}

static int tear_down(UNUSED void **state)
{
    network_proxy.stop(world.proxy);
    channel_release(&world.channel);
    network_close(world.network);
    event_base_free(world.base);
    return 0;
}

static bool say(uint32_t type, uint32_t stream, struct slice payload)
{
    return network_proxy.receive(world.proxy, &(struct frame){type, stream, payload});
}

/* How many frames of this type the agent has been sent since the last call. */
static int heard(uint32_t type)
{
    CLEANUP(frame_reader_release) struct frame_reader reader = {buffer_take(&world.channel.outgoing), 0};
    int count = 0;
    for (struct frame frame; frame_reader_next(&reader, &frame) > 0;)
        count += frame.type == type;
    return count;
}

TEST(more_than_the_window_is_nonsense)
{
    static const char filler[TUNNEL_WINDOW_BYTES];
    const struct slice request = BYTES("CONNECT a.test:1 HTTP/1.1\r\n\r\n");
    assert_true(say(FRAME_TUNNEL_OPEN, FIRST, BYTES("")));
    assert_true(say(FRAME_TUNNEL_DATA, FIRST, request));
    assert_true(say(FRAME_TUNNEL_DATA, FIRST, (struct slice){filler, sizeof filler - request.size}));
    assert_int_equal(heard(FRAME_TUNNEL_CREDIT), 0);
    assert_false(say(FRAME_TUNNEL_DATA, FIRST, BYTES("x")));
}

TEST(so_is_credit_for_what_was_not_sent_and_anything_out_of_turn)
{
    assert_true(say(FRAME_TUNNEL_OPEN, FIRST, BYTES("")));
    assert_false(say(FRAME_TUNNEL_CREDIT, FIRST, BYTES("\1\0\0\0")));
    assert_false(say(FRAME_TUNNEL_CREDIT, FIRST, BYTES("\0")));
    assert_false(say(FRAME_TUNNEL_OPEN, FIRST, BYTES("")));
    assert_false(say(FRAME_TUNNEL_CLOSE, FIRST, BYTES("")));
    assert_true(say(FRAME_TUNNEL_DATA, FIRST, BYTES("CONNECT a.test:1 HTTP/1.1\r\n\r\n")));
    assert_true(say(FRAME_TUNNEL_END, FIRST, BYTES("")));
    assert_false(say(FRAME_TUNNEL_DATA, FIRST, BYTES("x")));
}

static bool is_answered(uint32_t stream)
{
    assert_true(say(FRAME_TUNNEL_OPEN, stream, BYTES("")));
    assert_true(say(FRAME_TUNNEL_DATA, stream, BYTES("?")));
    return heard(FRAME_TUNNEL_DATA) > 0;
}

TEST(an_earlier_proxys_tunnels_and_one_too_many_are_ignored)
{
    assert_false(is_answered(FIRST - 1));
    assert_true(is_answered(FIRST + TUNNEL_MAX_COUNT - 1));
    assert_false(is_answered(FIRST + TUNNEL_MAX_COUNT));
}

TEST(a_tunnel_is_closed_once_and_its_number_is_free_again)
{
    assert_true(is_answered(FIRST));
    assert_true(say(FRAME_TUNNEL_END, FIRST, BYTES("")));
    assert_true(say(FRAME_TUNNEL_RESET, FIRST, BYTES("")));
    assert_int_equal(heard(FRAME_TUNNEL_CLOSE), 1);
    assert_true(is_answered(FIRST));
}

TEST(recalling_a_grant_closes_only_its_borrowers_tunnels)
{
    static const struct grant wider = {0};
    network_proxy.override_grant(world.proxy, &wider, 7);
    assert_true(say(FRAME_TUNNEL_OPEN, FIRST, BYTES("\7\0\0\0")));
    assert_true(say(FRAME_TUNNEL_OPEN, FIRST + 1, BYTES("\6\0\0\0")));
    assert_true(say(FRAME_TUNNEL_OPEN, FIRST + 2, BYTES("")));
    network_proxy.end_override(world.proxy);
    assert_int_equal(heard(FRAME_TUNNEL_CLOSE), 1);

    assert_true(say(FRAME_TUNNEL_OPEN, FIRST, BYTES("\7\0\0\0")));
    network_proxy.end_override(world.proxy);
    assert_int_equal(heard(FRAME_TUNNEL_CLOSE), 0);
}

#define PROXY_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        PROXY_TEST(recalling_a_grant_closes_only_its_borrowers_tunnels),
        PROXY_TEST(more_than_the_window_is_nonsense),
        PROXY_TEST(so_is_credit_for_what_was_not_sent_and_anything_out_of_turn),
        PROXY_TEST(an_earlier_proxys_tunnels_and_one_too_many_are_ignored),
        PROXY_TEST(a_tunnel_is_closed_once_and_its_number_is_free_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
