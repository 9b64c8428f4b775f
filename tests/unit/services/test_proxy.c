/* The proxy, with the test as an agent that breaks the rules. The loop never runs, so nothing connects. */
#include "worker/services/network/proxy.h"

#include "tests/unit/unit.h"
#include "worker/guest/channel/messages.h"

enum {
    NUMBER = 3,
    FIRST = NUMBER * TUNNEL_MAX_COUNT,
};

static struct proxy_fixture {
    struct event_base *base;
    struct network *network;
    struct grant grant;
    struct channel channel;
    struct proxy *proxy;
} fixture;

static int set_up(UNUSED void **state)
{
    static const struct settings settings = {0};
    struct error error;
    fixture = (struct proxy_fixture){.base = loop_new()};
    assert_int_equal(network_open(fixture.base, &settings, &fixture.network, &error), 0);
    const struct proxy_setup setup = {fixture.network, &fixture.grant, &fixture.channel, NULL, NULL};
    fixture.proxy = network_proxy.start(&setup, NUMBER);
    return 0;
}

static int tear_down(UNUSED void **state)
{
    network_proxy.stop(fixture.proxy);
    channel_release(&fixture.channel);
    network_close(fixture.network);
    event_base_free(fixture.base);
    return 0;
}

#define PROXY_TEST(name) TEST_WITH(name, set_up, tear_down)

static bool send_frame(uint32_t type, uint32_t stream, struct slice payload)
{
    return network_proxy.receive(fixture.proxy, &(struct frame){type, stream, payload});
}

/* How many frames of this type the agent has been sent since the last call. */
static int count_sent(uint32_t type)
{
    CLEANUP(frame_reader_release) struct frame_reader reader = {buffer_take(&fixture.channel.outgoing), 0};
    int count = 0;
    for (struct frame frame; frame_reader_next(&reader, &frame) > 0;)
        count += frame.type == type;
    return count;
}

PROXY_TEST(more_than_the_window_is_refused)
{
    static const char filler[TUNNEL_WINDOW_BYTES];
    const struct slice request = BYTES("CONNECT a.test:1 HTTP/1.1\r\n\r\n");
    assert_true(send_frame(FRAME_TUNNEL_OPEN, FIRST, BYTES("")));
    assert_true(send_frame(FRAME_TUNNEL_DATA, FIRST, request));
    assert_true(send_frame(FRAME_TUNNEL_DATA, FIRST, (struct slice){filler, sizeof filler - request.size}));
    assert_int_equal(count_sent(FRAME_TUNNEL_CREDIT), 0);
    assert_false(send_frame(FRAME_TUNNEL_DATA, FIRST, BYTES("x")));
}

PROXY_TEST(unearned_credit_and_frames_out_of_turn_are_refused)
{
    assert_true(send_frame(FRAME_TUNNEL_OPEN, FIRST, BYTES("")));
    assert_false(send_frame(FRAME_TUNNEL_CREDIT, FIRST, BYTES("\1\0\0\0")));
    assert_false(send_frame(FRAME_TUNNEL_CREDIT, FIRST, BYTES("\0")));
    assert_false(send_frame(FRAME_TUNNEL_OPEN, FIRST, BYTES("")));
    assert_false(send_frame(FRAME_TUNNEL_CLOSE, FIRST, BYTES("")));
    assert_true(send_frame(FRAME_TUNNEL_DATA, FIRST, BYTES("CONNECT a.test:1 HTTP/1.1\r\n\r\n")));
    assert_true(send_frame(FRAME_TUNNEL_END, FIRST, BYTES("")));
    assert_false(send_frame(FRAME_TUNNEL_DATA, FIRST, BYTES("x")));
}

static bool gets_reply(uint32_t stream)
{
    assert_true(send_frame(FRAME_TUNNEL_OPEN, stream, BYTES("")));
    assert_true(send_frame(FRAME_TUNNEL_DATA, stream, BYTES("?")));
    return count_sent(FRAME_TUNNEL_DATA) > 0;
}

PROXY_TEST(an_earlier_proxys_tunnels_and_one_too_many_are_ignored)
{
    assert_false(gets_reply(FIRST - 1));
    assert_true(gets_reply(FIRST + TUNNEL_MAX_COUNT - 1));
    assert_false(gets_reply(FIRST + TUNNEL_MAX_COUNT));
}

PROXY_TEST(a_tunnel_is_closed_once_and_its_number_is_free_again)
{
    assert_true(gets_reply(FIRST));
    assert_true(send_frame(FRAME_TUNNEL_END, FIRST, BYTES("")));
    assert_true(send_frame(FRAME_TUNNEL_RESET, FIRST, BYTES("")));
    assert_int_equal(count_sent(FRAME_TUNNEL_CLOSE), 1);
    assert_true(gets_reply(FIRST));
}

PROXY_TEST(ending_an_override_closes_only_its_own_tunnels)
{
    static const struct grant wider = {0};
    network_proxy.override_grant(fixture.proxy, &wider, 7);
    assert_true(send_frame(FRAME_TUNNEL_OPEN, FIRST, BYTES("\7\0\0\0")));
    assert_true(send_frame(FRAME_TUNNEL_OPEN, FIRST + 1, BYTES("\6\0\0\0")));
    assert_true(send_frame(FRAME_TUNNEL_OPEN, FIRST + 2, BYTES("")));
    network_proxy.end_override(fixture.proxy);
    assert_int_equal(count_sent(FRAME_TUNNEL_CLOSE), 1);

    assert_true(send_frame(FRAME_TUNNEL_OPEN, FIRST, BYTES("\7\0\0\0")));
    network_proxy.end_override(fixture.proxy);
    assert_int_equal(count_sent(FRAME_TUNNEL_CLOSE), 0);
}

int main(void)
{
    return run_all_tests();
}
