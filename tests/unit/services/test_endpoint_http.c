/* What an endpoint makes of addresses, heads and bodies. */
#include "tests/unit/unit.h"
#include "worker/services/endpoints/rewrite.h"

#define TOKEN "00112233445566778899aabbccddeeff"
#define OTHER_TOKEN "ffeeddccbbaa99887766554433221100"
#define GET "GET /" TOKEN "/ HTTP/1.1\r\n"

#define assert_lacks(text, part) assert_null(strcasestr(text, part))

static struct base_url site_at(const char *url)
{
    struct base_url base_url;
    struct error error;
    assert_int_equal(base_url_parse(url, &base_url, &error), 0);
    return base_url;
}

TEST(a_base_url_is_plain)
{
    assert_string_equal(site_at("https://example.com/w1/").path, "/w1");
    assert_string_equal(site_at("http://[::1]:80").authority, "[::1]:80");
    assert_true(site_at("https://*-w1.example.com/").has_own_origins);
    const char *const bad[] = {"example.com", "ftp://a",      "http://",      "http://*",     "http://a/b?c",
                               "http://u@a",  "http://a.*.b", "http://*.a/b", "http://a/b;c", "http://a\r\n"};
    for (size_t i = 0; i < LENGTH_OF(bad); i++)
        assert_int_equal(base_url_parse(bad[i], &(struct base_url){0}, &(struct error){0}), -EINVAL);
}

static bool routes(const char *url, const char *target, const char *fields, const char *within)
{
    const struct base_url base_url = site_at(url);
    char label[ENDPOINT_LABEL_LENGTH + 1];
    endpoint_label_of(BYTES(TOKEN), label);
    AUTO_BUFFER struct buffer lines = {0};
    for (; *fields; fields++)
        buffer_append(&lines, *fields == '*' ? label : fields, *fields == '*' ? strlen(label) : 1);
    struct endpoint_route route;
    return base_url_route(&base_url, slice_of(target), buffer_slice(&lines), &route) &&
           strcmp(route.label, label) == 0 && (!within || slice_is(route.target, within));
}

TEST(the_token_is_the_first_whole_segment)
{
    assert_true(routes("http://a", "/" TOKEN "/x/../y?z", "", "/x/../y?z"));
    assert_true(routes("http://a", "/" TOKEN "?z", "", "?z"));
    assert_true(routes("http://a/w1", "/w1/" TOKEN "/x", "", "/x"));
    assert_true(routes("http://a/0", "/" TOKEN "/x", "", "/x"));
    assert_false(routes("http://a", "/" TOKEN "0/", "", NULL));
    assert_false(routes("http://a", "/x/" TOKEN "/", "", NULL));
    assert_false(routes("http://a", "/", "Cookie: " ENDPOINT_COOKIE TOKEN "\n", NULL));
}

TEST(with_a_wildcard_the_host_must_be_the_tokens_own)
{
    const char *url = "https://*.a.b";
    assert_true(routes(url, "/" TOKEN "/x", "Host: *.A.b:8\n", "/x"));
    assert_false(routes(url, "/" TOKEN "/x", "Host: " OTHER_TOKEN ".a.b\n", NULL));
    assert_false(routes(url, "/" TOKEN "/x", "Host: *.a.c\n", NULL));
    assert_false(routes(url, "/" TOKEN "/x", "", NULL));
    assert_false(routes(url, "/" OTHER_TOKEN "/x", "Host: *.a.b\n", NULL));
}

TEST(the_cookie_serves_only_the_endpoints_own_pages)
{
#define WITH_COOKIE "Host: *.a.b\nCookie: " ENDPOINT_COOKIE OTHER_TOKEN "; " ENDPOINT_COOKIE TOKEN "\n"
    const char *url = "https://*.a.b";
    assert_true(routes(url, "/x", WITH_COOKIE, "/x"));
    assert_true(routes(url, "/x", WITH_COOKIE "Origin: https://*.a.b\n", "/x"));
    assert_false(routes(url, "/x", WITH_COOKIE "Origin: null\n", NULL));
    assert_false(routes(url, "/x", WITH_COOKIE "Origin: https://" OTHER_TOKEN ".a.b\n", NULL));
    assert_false(routes(url, "/x", WITH_COOKIE "Sec-Fetch-Site: same-site\n", NULL));
    assert_false(routes(url, "/x", "Host: *.a.b\nCookie: " ENDPOINT_COOKIE OTHER_TOKEN "\n", NULL));
}

TEST(a_chunked_body_ends_in_the_same_place_however_it_is_cut)
{
    const struct slice bytes = BYTES("5;a=b\r\n0\r\n\r\n\r\nA\r\n0123456789\r\n00\r\nSum: 1\r\n\r\nGET");
    for (size_t step = 1; step <= bytes.size; step++) {
        struct http_body body = http_body_of(BYTES("Transfer-Encoding: Chunked\r\n"), BODY_DONE);
        size_t taken = 0;
        for (size_t at = 0; at < bytes.size; at += step)
            taken += http_body_scan(
                &body, (struct slice){bytes.data + at, at + step < bytes.size ? step : bytes.size - at});
        assert_int_equal(body.state, BODY_DONE);
        assert_int_equal(taken, bytes.size - strlen("GET"));
    }
}

TEST(chunks_that_readers_could_differ_on_are_bad)
{
    const char *const bad[] = {"\r\n",  "1\na",    "1;x\ny\r\n", "1\r\nab",         "-1\r\n",
                               "0x1\r", "0\r\n\n", "1\r\na\n",   "0\r\nA: b\n\r\n", "10000000000000000"};
    for (size_t i = 0; i < LENGTH_OF(bad); i++) {
        struct http_body body = {.state = BODY_CHUNK_START};
        http_body_scan(&body, slice_of(bad[i]));
        assert_int_equal(body.state, BODY_BAD);
    }
}

TEST(requests_that_readers_could_differ_on_are_refused)
{
    const char *const bad[] = {
        GET "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n",
        GET "Content-Length: 1\r\nContent-Length: 2\r\n\r\n",
        GET "Content-Length: +1\r\n\r\n",
        GET "Content-Length:\r\n\r\n",
        GET "Content-Length: 99999999999999999999\r\n\r\n",
        GET "Content-Length : 1\r\n\r\n",
        GET "Transfer-Encoding: gzip, chunked\r\n\r\n",
        GET "A: b\r\n c\r\n\r\n",
        GET "A: b\rContent-Length: 1\r\n\r\n",
        "POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n",
        "PRI * HTTP/2.0\r\n\r\n",
        "\x16\x03\x01",
    };
    const struct base_url base_url = site_at("http://a");
    for (size_t i = 0; i < LENGTH_OF(bad); i++) {
        struct request_head request;
        assert_int_equal(request_parse(slice_of(bad[i]), &base_url, &request, &(struct relayed_request){0}),
                         PARSE_BAD);
        assert_int_equal(request.refusal, HTTP_BAD_REQUEST);
    }
}

/* Appends what the app gets, and then what the client does. */
static enum parse_result pass(const char *url, const char *asked, const char *responded, struct buffer *text)
{
    const struct base_url base_url = site_at(url);
    struct request_head request;
    struct relayed_request relayed;
    assert_int_equal(request_parse(slice_of(asked), &base_url, &request, &relayed), PARSE_DONE);
    relayed.token = TOKEN;
    relayed.port = 8000;
    request_rewrite(&request, &(struct endpoint_route){.target = BYTES("/")}, &relayed, text);
    return response_rewrite(slice_of(responded), &relayed, &(struct response_head){0}, text);
}

TEST(only_a_websocket_is_upgraded_to)
{
    const char *switching = "HTTP/1.1 101 OK\r\n\r\n";
    AUTO_BUFFER struct buffer text = {0};
    assert_int_equal(pass("http://a", GET "Upgrade: h2c\r\n\r\n", switching, &text), PARSE_BAD);
    assert_lacks(text.data, "upgrade");
    assert_int_equal(pass("http://a", GET "Upgrade: WebSocket\r\n\r\n", switching, &text), PARSE_DONE);
}

TEST(a_response_cannot_reach_beyond_its_endpoint)
{
    AUTO_BUFFER struct buffer text = {0};
    pass("http://a", GET "Referer: http://a/" TOKEN "/\r\n\r\n",
         "HTTP/1.0 200 OK\nSet-Cookie: a=b; path=/; DOMAIN=a; HttpOnly\nnel: {}\nService-Worker-Allowed: /\n"
         "Referrer-Policy: unsafe-url\nAlt-Svc: h2=\"x:1\"\nWWW-Authenticate: Basic\nX-Accel-Redirect: /\n\n",
         &text);
    assert_contains(text.data, "Set-Cookie: a=b; Path=/" TOKEN "/; HttpOnly\r\n");
    assert_contains(text.data, "Content-Security-Policy: sandbox ");
    const char *const gone[] = {"Referer:", "nel:",  "Service-Worker", "unsafe-url",
                                "Alt-Svc",  "Basic", "X-Accel",        "same-origin"};
    for (size_t i = 0; i < LENGTH_OF(gone); i++)
        assert_lacks(text.data, gone[i]);
}

TEST(scripts_follow_only_redirects_that_stay_inside)
{
    const struct {
        const char *given, *passed;
        bool stays;
    } cases[] = {
        {"/a?b", "/" TOKEN "/a?b", true},
        {"/" TOKEN "/a", "/" TOKEN "/a", true},
        {"/" OTHER_TOKEN "/", "/" TOKEN "/" OTHER_TOKEN "/", true},
        {"http://localhost:8000", "/" TOKEN "/", true},
        {"http://a/" TOKEN "/b", "/" TOKEN "/b", true},
        {"http://a/b", "http://a/b", false},
        {"b/c:d?..", "b/c:d?..", true},
        {"http://localhost:80001/", "http://localhost:80001/", false},
        {"//a/b", "//a/b", false},
        {"\\\\a/b", "\\\\a/b", false},
        {"HTTP:/b", "HTTP:/b", false},
        {"../b", "../b", false},
        {".\t./b", ".\t./b", false},
        {"/.%2E/b", "/" TOKEN "/.%2E/b", false},
    };
    for (size_t i = 0; i < LENGTH_OF(cases); i++) {
        AUTO_BUFFER struct buffer response = {0};
        AUTO_BUFFER struct buffer wanted = {0};
        AUTO_BUFFER struct buffer text = {0};
        buffer_printf(&response,
                      "HTTP/1.1 302 Found\r\nAccess-Control-Allow-Origin: *\r\nLocation: %s\r\n\r\n",
                      cases[i].given);
        buffer_printf(&wanted, "Location: %s\r\n", cases[i].passed);
        pass("http://a", GET "Origin: null\r\n\r\n", response.data, &text);
        assert_contains(text.data, wanted.data);
        assert_int_equal(strstr(text.data, "Access-Control-Allow-Origin") != NULL, cases[i].stays);
    }
}

int main(void)
{
    return run_all_tests();
}
