#include "common/alloc/alloc.h"
#include "tests/unit/unit.h"
#include "worker/services/network/handshake.h"

typedef enum parse_result parse_fn(struct slice bytes, struct proxy_request *request, struct buffer *output);

/* Checks on the way that no shorter part passes for a request, each in memory of exactly its size. */
static void assert_parses(parse_fn *parse, struct slice bytes, const char *destination, const char *onward)
{
    struct proxy_request request;
    AUTO_BUFFER struct buffer output = {0};
    for (size_t size = 1; size < bytes.size; size++) {
        AUTO_FREE char *part = memcpy(alloc_zeroed(size, 1), bytes.data, size);
        assert_int_equal(parse((struct slice){part, size}, &request, &output), PARSE_INCOMPLETE);
    }
    AUTO_BUFFER struct buffer followed = {0};
    buffer_append(&followed, bytes.data, bytes.size);
    buffer_append_text(&followed, "more\r\n\r\n");
    assert_int_equal(parse(buffer_slice(&followed), &request, &output), PARSE_DONE);
    assert_int_equal(request.size, bytes.size);

    char text[DESTINATION_TEXT_SIZE];
    destination_format(&request.destination, text);
    assert_string_equal(text, destination);
    assert_string_equal(buffer_slice(&output).data, onward);
}

TEST(connect_names_a_host_and_a_port)
{
    assert_parses(proxy_parse_request, BYTES("CONNECT A.test:443 HTTP/1.1\r\nHost: b.test\r\n\r\n"),
                  "a.test:443", "");
    assert_parses(proxy_parse_request, BYTES("CONNECT [::1]:1 HTTP/1.0\n\n"), "[::1]:1", "");
}

TEST(a_url_becomes_a_request_for_its_own_host)
{
    assert_parses(proxy_parse_request,
                  BYTES("PUT HTTP://a.test:81/x?y=%s HTTP/1.1\r\nhost: b.test\r\nAccept: */*\r\n"
                        "PROXY-Authorization: x\r\nConnection: keep-alive\r\n\r\n"),
                  "a.test:81",
                  "PUT /x?y=%s HTTP/1.1\r\nHost: a.test:81\r\nAccept: */*\r\nConnection: close\r\n\r\n");
    assert_parses(
        proxy_parse_request, BYTES("GET http://a.test?@b.test HTTP/1.1\r\nUpgrade: x\r\n\r\n"), "a.test:80",
        "GET /?@b.test HTTP/1.1\r\nHost: a.test\r\nUpgrade: x\r\nConnection: Upgrade, close\r\n\r\n");
}

TEST(a_request_that_could_be_read_two_ways_is_refused)
{
    const struct slice requests[] = {
        BYTES("GET /path HTTP/1.1\r\nHost: a.test\r\n\r\n"),
        BYTES("GET https://a.test/ HTTP/1.1\r\n\r\n"),
        BYTES("GET http://a.test@b.test/ HTTP/1.1\r\n\r\n"),
        BYTES("GET http://a.test\\.b.test/ HTTP/1.1\r\n\r\n"),
        BYTES("GET http:/// HTTP/1.1\r\n\r\n"),
        BYTES("GET http://a.test/\0 HTTP/1.1\r\n\r\n"),
        BYTES("GET http://a.test/ x HTTP/1.1\r\n\r\n"),
        BYTES("GET http://a.test/ HTTP/2.0\r\n\r\n"),
        BYTES("GET http://a.test/ HTTP/1.1\r\nHost : b.test\r\n\r\n"),
        BYTES("GET http://a.test/ HTTP/1.1\r\nA: b\r\n Host: b.test\r\n\r\n"),
        BYTES("GET http://a.test/ HTTP/1.1\r\nA: b\rHost: b.test\r\n\r\n"),
        BYTES("CONNECT a.test HTTP/1.1\r\n\r\n"),
        BYTES("CONNECT\r\n\r\n"),
        BYTES("\4\1"),
    };
    for (size_t i = 0; i < LENGTH_OF(requests); i++) {
        struct proxy_request request = {0};
        AUTO_BUFFER struct buffer onward = {0};
        if (proxy_parse_request(requests[i], &request, &onward) != PARSE_BAD || !request.fault || onward.size)
            fail_msg("'%s' was not refused", requests[i].data);
    }
}

TEST(a_head_has_a_bound)
{
    static char bytes[HTTP_MAX_HEAD_BYTES];
    memset(bytes, 'a', sizeof bytes);
    struct proxy_request request;
    struct buffer unused = {0};
    assert_int_equal(proxy_parse_request((struct slice){bytes, sizeof bytes - 1}, &request, &unused),
                     PARSE_INCOMPLETE);
    assert_int_equal(proxy_parse_request((struct slice){bytes, sizeof bytes}, &request, &unused), PARSE_BAD);
}

static void assert_response(const char *head, bool is_interim, const char *expected)
{
    struct proxy_response response;
    AUTO_BUFFER struct buffer onward = {0};
    assert_int_equal(proxy_parse_response(slice_of(head), &response, &onward), PARSE_DONE);
    assert_int_equal(response.is_interim, is_interim);
    assert_string_equal(onward.data, expected ?: head);
    assert_true(onward.size <= response.size + PROXY_MAX_GROWTH_BYTES);
}

TEST(only_a_final_response_is_told_to_close)
{
    assert_response("HTTP/1.1 200 OK\r\nKeep-Alive: 5\r\nA: b\r\n\r\nbody", false,
                    "HTTP/1.1 200 OK\r\nA: b\r\nConnection: close\r\n\r\n");
    assert_response("HTTP/1.0 204\n\n", false, "HTTP/1.0 204\nConnection: close\r\n\r\n");
    assert_response("HTTP/1.1 100 Continue\r\n\r\n", true, NULL);
    assert_response("HTTP/1.1 101 Switching\r\nConnection: Upgrade\r\n\r\n", false, NULL);
    assert_int_equal(proxy_parse_response(BYTES("220 mail\r\n\r\n"), &(struct proxy_response){0}, NULL),
                     PARSE_BAD);
}

TEST(socks_takes_names_and_both_kinds_of_address)
{
    assert_parses(socks_parse_request, BYTES("\5\1\0\3\6A.test\1\273"), "a.test:443", "");
    assert_parses(socks_parse_request, BYTES("\5\1\0\1\300\0\2\1\0\120"), "192.0.2.1:80", "");
    assert_parses(socks_parse_request, BYTES("\5\1\0\4\0\0\0\0\0\0\0\0\0\0\377\377\12\0\0\1\0\1"),
                  "10.0.0.1:1", "");
}

static int socks_refusal(struct slice bytes)
{
    AUTO_BUFFER struct buffer reply = {0};
    assert_int_equal(socks_parse_request(bytes, &(struct proxy_request){0}, &reply), PARSE_BAD);
    assert_int_equal(reply.size, 10);
    return reply.data[1];
}

TEST(socks_refuses_with_the_right_code)
{
    assert_int_equal(socks_refusal(BYTES("\5\2\0\1\0\0\0\0\0\1")), 7);
    assert_int_equal(socks_refusal(BYTES("\5\1\0\2\0")), 8);
    assert_int_equal(socks_refusal(BYTES("\5\1\0\3\0\0\1")), 1);
    assert_int_equal(socks_refusal(BYTES("\5\1\0\3\3a\0b\0\1")), 1);
    assert_int_equal(socks_refusal(BYTES("\5\1\0\3\1a\0\0")), 1);
}

TEST(socks_needs_a_client_that_can_do_without_a_password)
{
    size_t size;
    AUTO_BUFFER struct buffer reply = {0};
    assert_int_equal(socks_parse_greeting(BYTES("\5\2\2"), &size, &reply), PARSE_INCOMPLETE);
    assert_int_equal(socks_parse_greeting(BYTES("\5\2\2\0\5"), &size, &reply), PARSE_DONE);
    assert_int_equal(size, 4);
    assert_int_equal(socks_parse_greeting(BYTES("\5\1\2"), &size, &reply), PARSE_BAD);
    assert_slice_is(buffer_slice(&reply), "\5\0\5\377");
}

int main(void)
{
    return run_all_tests();
}
