#include "tests/unit/unit.h"
#include "worker/services/blobs/spool.h"
#include "worker/services/blobs/store/keys.h"
#include "worker/services/blobs/store/s3_address.h"
#include "worker/services/blobs/store/s3_xml.h"
#include "worker/services/blobs/upload.h"
#include "worker/services/network/fetch_rules.h"

#define OF_NOTHING "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"

/* Stores that exist hold these keys: a change needs a new version. */
TEST(keys_keep_their_form)
{
    const struct sha256_hex hashed = sha256_hex_of(slice_of(""));
    const struct store_key blob = key_of_blob(&hashed, &hashed),
                           chunk = key_of_chunk(&hashed, &hashed, 700000);
    const struct store_key marker = key_of_marker(&hashed, &hashed);
    assert_string_equal(blob.text, "v1/" OF_NOTHING "/blobs/e3/" OF_NOTHING);
    assert_string_equal(chunk.text, "v1/" OF_NOTHING "/uploads/" OF_NOTHING "/0000000000700000");
    assert_string_equal(marker.text, "v1/" OF_NOTHING "/receipts/" OF_NOTHING);
    assert_int_equal(key_chunk_offset(chunk.text), 700000);
    assert_int_equal(key_chunk_offset("v1/x/0000000000700000.0123456789abcdef.draft"), -1);
    assert_true(key_is_ours(blob.text) && key_is_ours(chunk.text) && key_is_ours(marker.text));
    assert_false(key_is_ours("v1/notes.txt"));
    assert_false(key_is_ours("v1/" OF_NOTHING "/../../other"));
    assert_false(key_is_ours("v1/" OF_NOTHING "/a?b"));
}

static int64_t chain_of(const struct chunk_span *given, size_t count, int64_t end, size_t *used)
{
    CLEANUP(chunks_release) struct chunk_list chunks = {0}, chain = {0};
    for (size_t i = 0; i < count; i++)
        chunks_add(&chunks, given[i]);
    int64_t status = chunks_chain(&chunks, end, &chain);
    *used = chain.count;
    return status;
}

TEST(chunks_chain_from_the_start_and_skip_overlaps)
{
    const struct chunk_span chunks[] = {{20, 5}, {10, 10}, {4, 30}, {0, 10}, {30, 1}};
    size_t used;
    assert_int_equal(chain_of(chunks, LENGTH_OF(chunks), 20, &used), 20);
    assert_int_equal(used, 2);
    assert_int_equal(chain_of(chunks, LENGTH_OF(chunks), 31, &used), 25); /* a gap */
    assert_int_equal(chain_of(chunks, LENGTH_OF(chunks), 15, &used), 20); /* an overlap */
    assert_int_equal(chain_of(chunks, 3, 20, &used), 0);
    assert_int_equal(chain_of(NULL, 0, 20, &used), 0);
}

static void assert_address(struct settings settings, const char *bucket_url, const char *prefix)
{
    CLEANUP(s3_address_release) struct s3_address address = {0};
    struct error error;
    assert_int_equal(s3_address_parse(&settings, &address, &error), bucket_url ? 0 : -EINVAL);
    if (bucket_url) {
        assert_string_equal(address.bucket_url, bucket_url);
        assert_string_equal(address.prefix, prefix);
    }
}

TEST(a_bucket_has_a_url_and_a_prefix)
{
    clearenv();
    assert_address((struct settings){.blobs = "s3://b"}, "https://b.s3.us-east-1.amazonaws.com", "");
    setenv("AWS_DEFAULT_REGION", "r", 1);
    assert_address((struct settings){.blobs = "s3://a.b/"}, "https://s3.r.amazonaws.com/a.b", "");
    setenv("AWS_ENDPOINT_URL", "http://h:1/", 1);
    assert_address((struct settings){.blobs = "s3://b/p/q"}, "http://h:1/b", "p/q/");
    assert_address((struct settings){.blobs = "s3://b/p/", .s3_endpoint = "https://i"}, "https://i/b", "p/");

    char *const bad[] = {"s3://", "s3://b?x", "s3://b/a b", "s3://b//p", "s3://b/../c"};
    for (size_t i = 0; i < LENGTH_OF(bad); i++)
        assert_address((struct settings){.blobs = bad[i]}, NULL, NULL);
    assert_address((struct settings){.blobs = "s3://b", .s3_endpoint = "h:1"}, NULL, NULL);
}

static const char *listed_key(const json_t *page, size_t index)
{
    return json_member_string(json_array_get(json_member(page, "Contents"), index), "Key");
}

TEST(elements_are_found_in_turn)
{
    AUTO_JSON json_t *page = s3_xml_read(BYTES("<R><KeyCount>2</KeyCount><Contents><Key>a</Key></Contents>"
                                               "<Contents><Key></Key></Contents><Contents><Key>cut"));
    assert_string_equal(listed_key(page, 0), "a");
    assert_string_equal(listed_key(page, 1), "");
    assert_null(listed_key(page, 2));
}

TEST(text_is_unescaped_and_a_forbidden_character_costs_no_other_entry)
{
    AUTO_JSON json_t *page =
        s3_xml_read(BYTES("\n<?xml version='1.0'?>\n<R xmlns='x'><Contents><Key>&#1;</Key></Contents>\n"
                          "<Contents>\n <Key>b</Key></Contents></R>"));
    AUTO_JSON json_t *token = s3_xml_read(BYTES("<Token>a&#43;&amp;b</Token>"));
    assert_string_equal(listed_key(page, 1), "b");
    assert_string_equal(json_member_string(token, "Token"), "a+&b");
}

TEST(a_response_cannot_name_a_file_to_load)
{
    AUTO_JSON json_t *body =
        s3_xml_read(BYTES("<!DOCTYPE Code [<!ENTITY e SYSTEM '/proc/self/comm'>]><Code>a&e;</Code>"));
    assert_string_equal(json_member_string(body, "Code"), "a");
}

TEST(a_url_must_name_a_listed_host)
{
    char *hosts[] = {"*.example.org", "example.com:443", "[::1]:8080"};
    const struct settings settings = {.fetch_host = {hosts, LENGTH_OF(hosts)}};
    CLEANUP(rules_release) struct network_rules rules = {0};
    struct error error;
    assert_int_equal(fetch_rules_parse(&settings, &rules, &error), 0);
    const struct {
        const char *url;
        enum problem_code code;
    } cases[] = {
        {"HTTP://A.Example.org.:81/x", PROBLEM_NONE},
        {"https://example.com/", PROBLEM_NONE},
        {"http://[0::1]:8080/", PROBLEM_NONE},
        {"http://example.com/", PROBLEM_NOT_ALLOWED},
        {"http://example.org/", PROBLEM_NOT_ALLOWED},
        {"http://a.example.org.evil.test/", PROBLEM_NOT_ALLOWED},
        {"http://a.example.org@evil.test/", PROBLEM_NOT_ALLOWED},
        {"a.example.org/x", PROBLEM_NOT_ALLOWED},
        {"http://a.example.org/\r\nHost: x", PROBLEM_INVALID_JOB},
        {"http://a.example.org:0/", PROBLEM_INVALID_JOB},
        {"http://", PROBLEM_INVALID_JOB},
    };
    for (size_t i = 0; i < LENGTH_OF(cases); i++) {
        AUTO_PROBLEM struct problem problem = {0};
        struct destination destination;
        fetch_rules_permit(&rules, cases[i].url, &destination, &problem);
        if (problem.code != cases[i].code)
            fail_msg("%s: '%s'", cases[i].url, problem.message);
    }

    static const struct protected_addresses none;
    struct address loopback;
    assert_true(address_parse("::1", &loopback));
    assert_null(rules_refuse_address(&rules, &none, &loopback, 8080));
    assert_non_null(rules_refuse_address(&rules, &none, &loopback, 8081));
}

TEST(spools_share_their_budget)
{
    struct spool_budget budget = {.folder = "/tmp", .max_bytes = 4};
    struct spool *first = spool_new(&budget), *second = spool_new(&budget);
    struct error error;
    assert_int_equal(spool_append(first, slice_of("abc"), &error), 0);
    assert_int_equal(spool_append(first, slice_of("de"), &error), -EFBIG);
    assert_int_equal(spool_append(second, slice_of("de"), &error), -ENOBUFS);
    spool_destroy(first);
    assert_int_equal(spool_append(second, slice_of("defg"), &error), 0);
    spool_destroy(second);
    assert_int_equal(budget.used_bytes, 0);
}

int main(void)
{
    return run_all_tests();
}
