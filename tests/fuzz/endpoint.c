/* What a browser sends to an endpoint, and what the app behind it answers. A NUL separates the two. */
#include "tests/fuzz/fuzz.h"
#include "worker/services/endpoints/rewrite.h"

#define TOKEN "00112233445566778899aabbccddeeff"

static size_t scan_in_steps(struct http_body *body, struct slice bytes, size_t step)
{
    size_t size = 0;
    while (bytes.size > 0 && body->state != BODY_DONE && body->state != BODY_BAD)
        size += http_body_scan(body, take_bytes(&bytes, step));
    return size;
}

static void require_one_end(struct http_body body, struct slice bytes)
{
    struct http_body in_steps = body;
    size_t size = scan_in_steps(&body, bytes, bytes.size);
    REQUIRE(scan_in_steps(&in_steps, bytes, odd_step(bytes)) == size || body.state == BODY_BAD);
    REQUIRE(in_steps.state == body.state && size <= bytes.size);
}

/* The app must find the same request in it, with the same body. */
static void require_same_framing(const struct buffer *onward, const struct relayed_request *relayed)
{
    struct request_head request;
    struct relayed_request again;
    enum parse_result parsed = request_parse(buffer_slice(onward), relayed->base_url, &request, &again);
    REQUIRE(parsed == PARSE_DONE || request.refusal == HTTP_HEAD_TOO_LARGE);
    REQUIRE(parsed != PARSE_DONE ||
            (request.head.size == onward->size && again.request_body.state == relayed->request_body.state &&
             again.request_body.left == relayed->request_body.left));
}

static void try_response(struct slice bytes, struct relayed_request *relayed)
{
    AUTO_BUFFER struct buffer onward = {0};
    struct response_head response = {0};
    enum parse_result parsed = response_rewrite(bytes, relayed, &response, &onward);
    REQUIRE(parsed != PARSE_BAD || response.fault);
    if (parsed != PARSE_DONE || response.is_interim)
        return;
    struct http_head head;
    REQUIRE(onward.size > HTTP_MAX_HEAD_BYTES ||
            (http_head_find(buffer_slice(&onward), &head) == PARSE_DONE && head.size == onward.size));
    take_bytes(&bytes, response.size);
    require_one_end(relayed->response_body, bytes);
}

static void try_base_url(const char *url, struct slice input)
{
    struct base_url base_url;
    REQUIRE(base_url_parse(url, &base_url, &(struct error){0}) == 0);
    struct slice asked = take_bytes(&input, strnlen(input.data, input.size));
    take_byte(&input);

    struct request_head request = {0};
    struct relayed_request relayed;
    struct endpoint_route route;
    enum parse_result parsed = request_parse(asked, &base_url, &request, &relayed);
    REQUIRE(parsed != PARSE_BAD || request.fault);
    if (parsed != PARSE_DONE || !base_url_route(&base_url, request.line.target, request.head.fields, &route))
        return;
    relayed.token = TOKEN;
    relayed.port = 1;
    AUTO_BUFFER struct buffer onward = {0};
    if (request_reply_directly(&request, &route, &relayed, &onward))
        return;
    request_rewrite(&request, &route, &relayed, &onward);
    require_same_framing(&onward, &relayed);
    take_bytes(&asked, request.head.size);
    require_one_end(relayed.request_body, asked);
    try_response(input, &relayed);
}

void fuzz_one(struct slice input)
{
    try_base_url("http://a.test/base", input);
    try_base_url("https://*.a.test", input);
}
