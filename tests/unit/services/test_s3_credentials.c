#include "tests/unit/unit.h"
#include "worker/services/blobs/store/credentials_command.h"
#include "worker/services/blobs/store/s3_key_source.h"

#include <poll.h>
#include <sys/syscall.h>

#define KEYS "\"AccessKeyId\":\"id\",\"SecretAccessKey\":\"hunter2\""

TEST(a_token_of_the_environment_goes_only_with_its_keys)
{
    clearenv();
    setenv("AWS_ACCESS_KEY_ID", "id", 1);
    setenv("AWS_SECRET_ACCESS_KEY", "secret", 1);
    setenv("AWS_SESSION_TOKEN", "token", 1);
    struct s3_key_source source;
    struct error error;
    assert_int_equal(s3_key_source_choose(&(struct settings){0}, &source, &error), 0);
    assert_string_equal(source.values[S3_SESSION_TOKEN], "token");
    assert_int_equal(s3_key_source_choose(&(struct settings){.s3_access_key = "own"}, &source, &error), 0);
    assert_null(source.values[S3_SESSION_TOKEN]);
    assert_int_equal(s3_key_source_choose(&(struct settings){.s3_credentials_file = "f"}, &source, &error),
                     0);
    assert_null(source.values[S3_ACCESS_KEY]);
}

TEST(keys_come_whole_and_from_one_source)
{
    clearenv();
    static const struct settings bad[] = {
        {.s3_access_key = "alone"},
        {.s3_credentials_file = "f", .s3_credentials_command = "c"},
        {.s3_credentials_file = "f", .s3_session_token = "t"},
        {.s3_profile = "p"},
    };
    struct s3_key_source source;
    struct error error;
    for (size_t i = 0; i < LENGTH_OF(bad); i++)
        assert_int_equal(s3_key_source_choose(&bad[i], &source, &error), -EINVAL);
}

TEST(each_format_gives_the_keys)
{
    const char *const texts[] = {
        "\r\n{\"Version\":1," KEYS ",\"SessionToken\":\"a=\",\"Expiration\":null}\r\n",
        "{\"Credentials\":{" KEYS ",\"SessionToken\":\"a=\"}}",
        "{" KEYS ",\"Token\":\"a=\"}",
        ("[default]\naws_access_key_id=no\n[p]\r\naws_access_key_id = id\r\n; note\r\n"
         "AWS_SECRET_ACCESS_KEY=hunter2\r\naws_session_token = a=\r\n[q]\naws_access_key_id=no\n"),
        "[profile p]\naws_access_key_id=id\naws_secret_access_key=hunter2\naws_session_token=a=",
    };
    for (size_t i = 0; i < LENGTH_OF(texts); i++) {
        AUTO_S3_KEYS struct s3_keys keys = {0};
        struct error error;
        assert_int_equal(s3_keys_parse(slice_of(texts[i]), "p", &keys, &error), 0);
        assert_true(s3_keys_equal(&keys, &(struct s3_keys){"id", "hunter2", "a=", 0}));
        assert_int_equal(keys.expires_ms, NEVER_EXPIRES);
    }
}

TEST(a_fault_is_named_and_no_value_is_quoted)
{
    const char *const cases[][2] = {
        {" \n", "empty"},
        {"{\"SecretAccessKey\":hunter2}", "not a valid JSON"},
        {"{\"Version\":2," KEYS "}", "Version"},
        {"{\"SecretAccessKey\":\"hunter2\"}", "no AccessKeyId"},
        {"{" KEYS ",\"Expiration\":1700000000}", "Expiration"},
        {"{" KEYS ",\"SessionToken\":\"hunter2\\r\\nHost: x\"}", "line break"},
        {"[other]\naws_access_key_id=id\naws_secret_access_key=hunter2", "no profile [p]"},
        {"[p]\naws_access_key_id=id\naws_secret_access_key=hunter2 # new",
         "secret-access-key must be one word"},
        {"[p]\naws_access_key_id=\u00a0id\naws_secret_access_key=hunter2", "key-id must be one word"},
    };
    for (size_t i = 0; i < LENGTH_OF(cases); i++) {
        struct s3_keys keys;
        struct error error;
        assert_int_equal(s3_keys_parse(slice_of(cases[i][0]), "p", &keys, &error), -EINVAL);
        assert_contains(error.message, cases[i][1]);
        assert_null(strstr(error.message, "hunter2"));
    }
}

TEST(an_offset_may_lack_its_colon)
{
    AUTO_S3_KEYS struct s3_keys keys = {0};
    struct error error;
    const char *text = "{" KEYS ",\"Expiration\":\"1970-01-01T01:30:01+0130\"}";
    assert_int_equal(s3_keys_parse(slice_of(text), NULL, &keys, &error), 0);
    assert_int_equal(keys.expires_ms, 1000);
}

TEST(keys_are_renewed_five_minutes_early_or_halfway)
{
    assert_int_equal(s3_keys_renewal_ms(&(struct s3_keys){.expires_ms = 3601000}, 1000), 3301000);
    assert_int_equal(s3_keys_renewal_ms(&(struct s3_keys){.expires_ms = 11000}, 1000), 6000);
}

static int run(const char *command, int timeout_ms, struct buffer *output, struct error *error)
{
    static const atomic_bool go_on = false;
    return credentials_command_run(command, timeout_ms, &go_on, output, error);
}

TEST(a_command_is_bounded)
{
    AUTO_BUFFER struct buffer flood = {0}, output = {0};
    struct error error;
    assert_int_equal(run("yes", 60000, &flood, &error), -EFBIG);
    assert_int_equal(run("cat; echo no >&2; exit 3", 60000, &output, &error), -EIO);
    assert_string_equal(error.message, "it exited with 3");
    assert_int_equal(output.size, 0);

    assert_int_equal(run("sleep 600 & echo $!; wait", 1000, &output, &error), -ETIMEDOUT);
    AUTO_CLOSE int child = (int)syscall(SYS_pidfd_open, strtol(buffer_slice(&output).data, NULL, 10), 0);
    assert_true(child < 0 || poll(&(struct pollfd){.fd = child, .events = POLLIN}, 1, 60000) == 1);
}

TEST(a_child_that_keeps_the_output_open_is_not_waited_for)
{
    /* The child ends at its first write after the pipe has been closed. */
    AUTO_BUFFER struct buffer output = {0};
    struct error error;
    assert_int_equal(run("echo done; while sleep 0.1; do echo; done &", 60000, &output, &error), 0);
    assert_true(slice_starts_with(buffer_slice(&output), "done\n"));
}

int main(void)
{
    return run_all_tests();
}
