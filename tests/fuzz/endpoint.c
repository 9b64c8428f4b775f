/* What a browser sends to an endpoint, and what the app behind it answers. A NUL parts the two. */
#include "tests/fuzz/fuzz.h"
#include "worker/services/endpoints/rewrite.h"

#define TOKEN "00112233445566778899aabbccddeeff"

static size_t scan_in_steps(struct body *body, struct slice bytes, size_t step)
{
    size_t size = 0;
    while (bytes.size > 0 && body->state != BODY_DONE && body->state != BODY_BAD)
        size += body_scan(body, take_bytes(&bytes, step));
    return size;
}

static void require_one_end(struct body body, struct slice bytes)
{
    struct body in_steps = body;
    size_t size = scan_in_steps(&body, bytes, bytes.size);
    REQUIRE(scan_in_steps(&in_steps, bytes, odd_step(bytes)) == size || body.state == BODY_BAD);
    REQUIRE(in_steps.state == body.state && size <= bytes.size);
}

/* The app must find the same request in it, with the same body. */
static void require_same_framing(const struct buffer *onward, const struct exchange *exchange)
{
    struct client_request request;
    struct exchange again;
    enum parse_result parsed = request_parse(buffer_slice(onward), exchange->site, &request, &again);
    REQUIRE(parsed == PARSE_DONE || request.refusal == HTTP_HEAD_TOO_LARGE);
    REQUIRE(parsed != PARSE_DONE ||
            (request.head.size == onward->size && again.request_body.state == exchange->request_body.state &&
             again.request_body.left == exchange->request_body.left));
}

static void try_response(struct slice bytes, struct exchange *exchange)
{
    AUTO_BUFFER struct buffer onward = {0};
    struct app_response response = {0};
    enum parse_result parsed = response_rewrite(bytes, exchange, &response, &onward);
    REQUIRE(parsed != PARSE_BAD || response.fault);
    if (parsed != PARSE_DONE || response.is_interim)
        return;
    struct http_head head;
    REQUIRE(onward.size > HTTP_MAX_HEAD_BYTES ||
            (http_head_find(buffer_slice(&onward), &head) == PARSE_DONE && head.size == onward.size));
    take_bytes(&bytes, response.size);
    require_one_end(exchange->response_body, bytes);
}

static void try_site(const char *url, struct slice input)
{
    struct site site;
    REQUIRE(site_parse(url, &site, &(struct error){0}) == 0);
    struct slice asked = take_bytes(&input, strnlen(input.data, input.size));
    take_byte(&input);

    struct client_request request = {0};
    struct exchange exchange;
    struct route route;
    enum parse_result parsed = request_parse(asked, &site, &request, &exchange);
    REQUIRE(parsed != PARSE_BAD || request.fault);
    if (parsed != PARSE_DONE || !site_route(&site, request.line.target, request.head.fields, &route))
        return;
    exchange.token = TOKEN;
    exchange.port = 1;
    AUTO_BUFFER struct buffer onward = {0};
    if (request_answer(&request, &route, &exchange, &onward))
        return;
    request_rewrite(&request, &route, &exchange, &onward);
    require_same_framing(&onward, &exchange);
    take_bytes(&asked, request.head.size);
    require_one_end(exchange.request_body, asked);
    try_response(input, &exchange);
}

void fuzz_one(struct slice input)
{
    try_site("http://a.test/base", input);
    try_site("https://*.a.test", input);
}
