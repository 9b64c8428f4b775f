#include "worker/services/network/rules.h"

#include "tests/unit/unit.h"
#include "worker/services/network/upstream_proxy.h"

static struct destination destination(const char *text)
{
    struct destination parsed;
    assert_true(destination_parse(slice_of(text), 80, &parsed));
    return parsed;
}

static struct host_pattern pattern(const char *text)
{
    struct host_pattern parsed;
    assert_true(host_pattern_parse(slice_of(text), &parsed));
    return parsed;
}

static struct address address(const char *text)
{
    struct address parsed;
    assert_true(address_parse(text, &parsed));
    return parsed;
}

TEST(every_spelling_has_one_form)
{
    static const char *const forms[][2] = {
        {"Example.TEST.", "example.test:80"},
        {"a_b.test:8080", "a_b.test:8080"},
        {"2130706433", "127.0.0.1:80"},
        {"0x7F.1:1", "127.0.0.1:1"},
        {"0177.0.0.01.", "127.0.0.1:80"},
        {"[::FFFF:7f00:1]:65535", "127.0.0.1:65535"},
        {"[0:0::1]", "[::1]:80"},
    };
    for (size_t i = 0; i < LENGTH_OF(forms); i++) {
        char text[DESTINATION_TEXT_SIZE];
        const struct destination parsed = destination(forms[i][0]);
        destination_format(&parsed, text);
        assert_string_equal(text, forms[i][1]);
    }
}

TEST(what_is_no_destination_is_refused)
{
    static const char *const texts[] = {
        "",      ".",        ":80",        "a:",        "a:0",       "a:65536",        "a:8o", "a:+80",
        "a..b",  ".a",       "a..",        "a b",       "1.2.3.4 x", "me@a.test",      "a/b",  "*.a",
        "[::1",  "[::1]80",  "[a.test]:1", "[]",        "1.2.3.4.5", "[fe80::1%eth0]", "::1",  "a.256",
        "a%2eb", "\xc3\xa9", "[",          "256.1.1.1",
    };
    struct destination parsed;
    for (size_t i = 0; i < LENGTH_OF(texts); i++)
        if (destination_parse(slice_of(texts[i]), 80, &parsed))
            fail_msg("'%s' was taken", texts[i]);
    assert_false(destination_parse(BYTES("a.test\0.b.test"), 80, &parsed));

    char name[HOST_SIZE];
    memset(name, 'a', sizeof name);
    assert_true(destination_parse((struct slice){name, sizeof name - 1}, 80, &parsed));
    assert_false(destination_parse((struct slice){name, sizeof name}, 80, &parsed));
}

static bool matches(const char *pattern_text, const char *destination_text)
{
    const struct host_pattern parsed = pattern(pattern_text);
    const struct destination wanted = destination(destination_text);
    return host_pattern_matches(&parsed, &wanted);
}

TEST(patterns_match_whole_labels_and_ports)
{
    assert_true(matches("A.test", "a.TEST:1"));
    assert_false(matches("a.test", "www.a.test"));
    assert_true(matches("*.a.test", "x.y.a.test"));
    assert_false(matches("*.a.test", "a.test"));
    assert_false(matches("*.a.test", "xa.test"));
    assert_false(matches("*.a.test", "x.a.test.b.test"));
    assert_true(matches("*.a.test:443", "x.a.test:443"));
    assert_false(matches("*.a.test:443", "x.a.test:80"));
    assert_true(matches("2a00::1", "[2A00:0::1]:5"));
    assert_false(matches("[2a00::1]:4", "[2a00::1]:5"));

    struct host_pattern parsed;
    static const char *const bad[] = {"*", "*.", "*a.test", "a.*.test", "*.0.0.1", "http://a.test"};
    for (size_t i = 0; i < LENGTH_OF(bad); i++)
        assert_false(host_pattern_parse(slice_of(bad[i]), &parsed));
}

static bool admits(const char *outer_text, const char *inner_text)
{
    const struct host_pattern outer = pattern(outer_text), inner = pattern(inner_text);
    return host_pattern_admits(&outer, &inner);
}

TEST(a_jobs_pattern_must_lie_within_the_operators)
{
    assert_true(admits("*.a.test", "*.a.test"));
    assert_true(admits("*.a.test", "*.b.a.test:1"));
    assert_true(admits("a.test:443", "a.test"));
    assert_false(admits("a.test:443", "a.test:80"));
    assert_false(admits("a.test", "*.a.test"));
    assert_false(admits("*.a.test", "a.test"));
    assert_false(admits("*.a.test", "*.test"));
}

TEST(special_addresses_end_where_their_ranges_do)
{
    static const char *const special[] = {
        "0.0.0.0",
        "10.255.255.255",
        "100.64.0.0",
        "100.127.255.255",
        "127.9.9.9",
        "169.254.0.1",
        "172.16.0.0",
        "172.31.255.255",
        "192.0.0.8",
        "192.168.1.1",
        "198.19.0.1",
        "224.0.0.1",
        "255.255.255.255",
        "::",
        "::1",
        "::10.0.0.1",
        "::ffff:a00:1",
        "::ffff:0:a00:1",
        "64:ff9b::a00:1",
        "64:ff9b:1::1",
        "2001::1",
        "2002:a00:1::",
        "fd00::1",
        "febf::1",
        "fec0::1",
        "ff02::1",
    };
    static const char *const ordinary[] = {
        "9.255.255.255", "11.0.0.0",        "100.63.255.255", "100.128.0.0",    "172.15.255.255",
        "172.32.0.0",    "223.255.255.255", "::ffff:b00:1",   "64:ff9b::b00:1", "2001:200::1",
    };
    for (size_t i = 0; i < LENGTH_OF(special); i++) {
        const struct address parsed = address(special[i]);
        if (!address_special_kind(&parsed))
            fail_msg("%s passes for public", special[i]);
    }
    for (size_t i = 0; i < LENGTH_OF(ordinary); i++) {
        const struct address parsed = address(ordinary[i]);
        if (address_special_kind(&parsed))
            fail_msg("%s passes for special", ordinary[i]);
    }
}

static int parse_private(struct network_rules *rules, char **ranges, size_t count)
{
    struct error error;
    return rules_parse(&(struct settings){.network_private = {ranges, count}}, rules, &error);
}

static const char *refusal(const struct network_rules *rules, const char *text)
{
    static struct protected_addresses protected;
    protected_addresses_add(&protected, &(struct protected_address){address("11.0.0.1"), ANY_PORT});
    protected_addresses_add(&protected, &(struct protected_address){address("10.1.0.6"), 6379});
    protected_addresses_add(&protected, &(struct protected_address){address("10.1.0.9"), 9092});
    assert_int_equal(protected.count, 3);

    const struct destination wanted = destination(text);
    const struct address parsed = address(wanted.host);
    return rules_refuse_address(rules, &protected, &parsed, wanted.port) ?: "open";
}

TEST(the_operator_opens_ranges_but_servers_only_by_port)
{
    char *ranges[] = {"10.1.0.0/17", "10.1.0.9:9092", "[fd00::/8]:443", "fe80::/10:22", "::1"};
    CLEANUP(rules_release) struct network_rules rules = {0};
    assert_int_equal(parse_private(&rules, ranges, LENGTH_OF(ranges)), 0);
    assert_string_equal(refusal(&rules, "10.1.127.1"), "open");
    assert_string_equal(refusal(&rules, "10.1.128.1"), "a private address");
    assert_string_equal(refusal(&rules, "10.1.0.6:80"), "open");
    assert_string_equal(refusal(&rules, "10.1.0.6:6379"), "a port that the cluster's own servers use");
    assert_string_equal(refusal(&rules, "[64:ff9b::10.1.0.6]:6379"),
                        "a port that the cluster's own servers use");
    assert_string_equal(refusal(&rules, "10.1.0.9:9092"), "open");
    assert_string_equal(refusal(&rules, "10.1.0.10:9092"), "a port that the cluster's own servers use");
    assert_string_equal(refusal(&rules, "11.0.0.2:9092"), "open");
    assert_string_equal(refusal(&rules, "11.0.0.1"), "an address of the worker's own");
    assert_string_equal(refusal(&rules, "11.0.0.2"), "open");
    assert_string_equal(refusal(&rules, "[fd00::1]:443"), "open");
    assert_string_equal(refusal(&rules, "[fd00::1]:80"), "a private address");
    assert_string_equal(refusal(&rules, "[fe80::1]:22"), "open");
    assert_string_equal(refusal(&rules, "[::1]:22"), "open");
    assert_string_equal(refusal(&rules, "127.0.0.1:22"), "a loopback address");
}

TEST(a_bad_range_is_an_error)
{
    char *ranges[] = {"", ":1", "10/8", "10.0.0.0/33", "10.0.0.0/", "::/129", "10.0.0.1:0", "a.test", "[:1"};
    for (size_t i = 0; i < LENGTH_OF(ranges); i++)
        assert_int_equal(parse_private(&(struct network_rules){0}, &ranges[i], 1), -EINVAL);
}

TEST(an_empty_grant_reaches_nothing)
{
    const struct network_rules rules = {.most = NETWORK_FULL};
    const struct destination wanted = destination("a.test");
    assert_null(rules_refuse_host(&rules, &(struct grant){.kind = GRANT_FULL}, &wanted));
    assert_non_null(rules_refuse_host(&rules, &(struct grant){.kind = GRANT_NONE}, &wanted));
    assert_non_null(rules_refuse_host(&rules, &(struct grant){.kind = GRANT_LISTED}, &wanted));
    assert_non_null(rules_refuse_host(&rules, &(struct grant){.kind = GRANT_MIRROR}, &wanted));
}

static bool uses_upstream(const char *no_proxy, const char *text)
{
    struct error error;
    CLEANUP(upstream_proxy_release) struct upstream_proxy upstream = {0};
    assert_int_equal(upstream_proxy_parse("proxy.test:3128", no_proxy, &upstream, &error), 0);
    const struct destination wanted = destination(text);
    return upstream_proxy_serves(&upstream, &wanted);
}

TEST(no_proxy_takes_domains_and_ranges)
{
    assert_true(uses_upstream(NULL, "a.test"));
    assert_false(uses_upstream(NULL, "localhost"));
    assert_false(uses_upstream("*", "a.test"));
    assert_false(uses_upstream("b.test, .a.test", "a.test"));
    assert_false(uses_upstream("a.test", "www.a.test"));
    assert_true(uses_upstream("a.test", "wwwa.test"));
    assert_false(uses_upstream("10.0.0.0/8", "10.1.1.1"));
}

int main(void)
{
    return run_all_tests();
}
