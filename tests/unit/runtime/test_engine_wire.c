#include "common/base/base64.h"
#include "tests/unit/unit.h"
#include "worker/runtime/engine/api/api.h"
#include "worker/runtime/engine/api/attach_stream.h"
#include "worker/runtime/engine/api/registry.h"

TEST(streams_are_split_wherever_the_bytes_are_cut)
{
    const struct slice bytes = BYTES("\1\0\0\0\0\0\0\3a\0b"
                                     "\2\0\0\0\0\0\0\4oops"
                                     "\1\0\0\0\0\0\0\0"
                                     "\1\0\0\0\0\0\0\1c");
    for (size_t cut = 0; cut <= bytes.size; cut++) {
        struct demux demux = {0};
        demux_feed(&demux, (struct slice){bytes.data, cut});
        demux_feed(&demux, slice_skip(bytes, cut));
        assert_slice_is(buffer_slice(&demux.out), "a\0bc");
        assert_string_equal(demux.err, "oops");
        buffer_release(&demux.out);
    }
}

TEST(only_the_start_of_standard_error_is_kept)
{
    struct demux demux = {0};
    char flood[1024];
    memset(flood, 'x', sizeof flood);
    demux_feed(&demux, BYTES("\2\0\0\0\0\0\4\0"));
    demux_feed(&demux, (struct slice){flood, sizeof flood});
    assert_int_equal(strlen(demux.err), DEMUX_MAX_ERR);
    assert_int_equal(demux.left, 0);
}

TEST(the_version_is_the_newest_that_both_know)
{
    struct error error;
    assert_int_equal(api_negotiate("1.41", &error), 41);
    assert_int_equal(api_negotiate("1.44", &error), 44);
    assert_in_range(api_negotiate("1.52", &error), 44, 51);
    assert_true(api_negotiate(NULL, &error) < 0);
    assert_true(api_negotiate("1.40", &error) < 0);
    assert_contains(error.message, "1.41 is the oldest");
}

TEST(a_url_is_a_socket_or_a_host_and_port)
{
    struct error error;
    struct engine_url url;
    assert_int_equal(engine_url_parse("tcp://[::1]:2375", NULL, &url, &error), 0);
    assert_string_equal(url.origin, "http://[::1]:2375");
    engine_url_release(&url);

    const char *const bad[] = {"/a.sock",      "unix://",     "tcp://host",
                               "tcp://host:x", "tcp://a@b:1", "ssh://a:1"};
    for (size_t i = 0; i < LENGTH_OF(bad); i++)
        assert_int_equal(engine_url_parse(bad[i], NULL, &url, &error), -EINVAL);
    assert_true(engine_url_parse("tcp://host:1", "/absent", &url, &error) < 0);
    assert_contains(error.message, "/absent/ca.pem");
}

TEST(a_registrys_port_is_no_tag)
{
    assert_false(registry_is_pinned("host:5000/name"));
    assert_true(registry_is_pinned("host:5000/name:1"));
    assert_true(registry_is_pinned("name@sha256:00"));
}

static void assert_user_for(const char *image, const char *user)
{
    AUTO_JSON json_t *config = json_pack("{s{s{ss} s{ss ss} s{}}}", "auths", "https://index.docker.io/v1/",
                                         "auth", "aHViOmE6Yg==", "images.example:5000", "username", "own",
                                         "password", "secret", "helped.example");
    AUTO_FREE char *header = registry_auth_header(config, image);
    assert_int_equal(header != NULL, user != NULL);
    if (!header || !user)
        return;
    AUTO_BUFFER struct buffer text = {0};
    assert_true(base64_decode(&text, slice_of(strchr(header, ' '))));
    AUTO_JSON json_t *credentials = json_loads(text.data, 0, NULL);
    assert_string_equal(json_string_value(json_member(credentials, "username")), user);
}

TEST(credentials_go_only_to_their_own_registry)
{
    assert_user_for("python:3.12", "hub");
    assert_user_for("team/tool", "hub");
    assert_user_for("docker.io/library/python", "hub");
    assert_user_for("images.example:5000/tool", "own");
    assert_user_for("images.example/tool", NULL);
    assert_user_for("localhost/tool", NULL);
    assert_user_for("helped.example/tool", NULL);
}

int main(void)
{
    return run_all_tests();
}
