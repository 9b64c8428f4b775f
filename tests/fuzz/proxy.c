/* What sandboxes and servers send to the proxy, and the host patterns that jobs name. */
#include "tests/fuzz/fuzz.h"
#include "worker/services/network/handshake.h"

/* The rules compare text, so a destination has one spelling. */
static void require_canonical(const struct destination *destination)
{
    char text[DESTINATION_TEXT_SIZE];
    struct destination again;
    destination_format(destination, text);
    REQUIRE(destination_parse(slice_of(text), ANY_PORT, &again));
    REQUIRE(strcmp(again.host, destination->host) == 0 && again.port == destination->port);
    REQUIRE(again.is_address == destination->is_address);
}

static void check_request(enum parse_result parsed, const struct proxy_request *request, struct slice input)
{
    REQUIRE(parsed != PARSE_BAD || request->fault);
    if (parsed == PARSE_DONE) {
        REQUIRE(request->size > 0 && request->size <= input.size);
        require_canonical(&request->destination);
    }
}

static void try_http_request(struct slice input)
{
    AUTO_BUFFER struct buffer onward = {0};
    struct proxy_request request = {0};
    enum parse_result parsed = proxy_parse_request(input, &request, &onward);
    check_request(parsed, &request, input);
    if (parsed != PARSE_DONE || onward.size == 0)
        return;
    /* One request for one host goes on, whatever was hidden in the head. */
    REQUIRE(strstr(onward.data, "\r\n\r\n") == onward.data + onward.size - strlen("\r\n\r\n"));
    const char *host = strcasestr(onward.data, "\nHost:");
    REQUIRE(host && !strcasestr(host + 1, "\nHost:"));
}

static void try_http_response(struct slice input)
{
    AUTO_BUFFER struct buffer onward = {0};
    struct proxy_response response;
    if (proxy_parse_response(input, &response, &onward) == PARSE_DONE)
        REQUIRE(response.size <= input.size && onward.size <= response.size + PROXY_MAX_GROWTH_BYTES);
}

static void try_socks(struct slice input)
{
    AUTO_BUFFER struct buffer reply = {0};
    struct proxy_request request = {0};
    size_t size;
    if (!socks_is_greeting(input) || socks_parse_greeting(input, &size, &reply) != PARSE_DONE)
        return;
    REQUIRE(size <= input.size);
    take_bytes(&input, size);
    check_request(socks_parse_request(input, &request, &reply), &request, input);
}

void fuzz_one(struct slice input)
{
    if (input.size == 0)
        return;
    try_http_request(input);
    try_http_response(input);
    try_socks(input);
    struct host_pattern pattern;
    if (host_pattern_parse(input, &pattern))
        REQUIRE(host_pattern_admits(&pattern, &pattern));
}
