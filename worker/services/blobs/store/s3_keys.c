#include "worker/services/blobs/store/s3_keys.h"

#include "common/alloc/alloc.h"
#include "common/base/clock.h"
#include "common/json/text.h"
#include "worker/services/tool_config/tool_config.h"

#include <fnmatch.h>
#include <sys/param.h>

enum {
    RENEW_EARLY_MS = 300000,
};

static bool has_line_break(const char *text)
{
    return text && strpbrk(text, "\r\n");
}

static char *copy_of(const char *text)
{
    return text ? alloc_string(text) : NULL;
}

int s3_keys_make(const char *access_key, const char *secret_key, const char *session_token,
                 struct s3_keys *keys, struct error *error)
{
    if (has_line_break(access_key) || has_line_break(session_token))
        return error_set(error, EINVAL, "the S3 %s has a line break",
                         has_line_break(access_key) ? "access key" : "session token");
    *keys = (struct s3_keys){copy_of(access_key), copy_of(secret_key), copy_of(session_token), NEVER_EXPIRES};
    return 0;
}

static const char *value_of(const json_t *object, const char *name)
{
    const char *value = json_member_string(object, name);
    return value && *value ? value : NULL;
}

/* `date +%z` and Java write an offset without its colon, which AWS's tools accept. */
static bool parse_expiration(const char *text, int64_t *expires_ms)
{
    if (fnmatch("*[+-][0-9][0-9][0-9][0-9]", text, 0) != 0)
        return timestamp_parse(text, expires_ms);
    int before_minutes = (int)strlen(text) - 2;
    AUTO_FREE char *with_colon = alloc_printf("%.*s:%s", before_minutes, text, text + before_minutes);
    return timestamp_parse(with_colon, expires_ms);
}

/* `aws sts assume-role` puts the same members within "Credentials", and some tools call the token "Token". */
static int parse_json(struct slice text, struct s3_keys *keys, struct error *error)
{
    AUTO_JSON json_t *whole = json_text_parse(text, error);
    if (!json_is_object(whole)) /* jansson's own message quotes the text */
        return error_set(error, EINVAL, "it is not a valid JSON object");
    const json_t *version = json_member(whole, "Version"),
                 *object = json_member(whole, "Credentials") ?: whole;
    if (version && json_int64(version, 0) != 1)
        return error_set(error, EINVAL, "its Version is not the number 1");
    const char *access_key = value_of(object, "AccessKeyId"),
               *secret_key = value_of(object, "SecretAccessKey");
    if (!access_key || !secret_key)
        return error_set(error, EINVAL, "it has no %s", access_key ? "SecretAccessKey" : "AccessKeyId");

    int64_t expires_ms = NEVER_EXPIRES;
    const json_t *expiration = json_member(object, "Expiration");
    if (expiration && !parse_expiration(json_string_value(expiration) ?: "", &expires_ms))
        return error_set(error, EINVAL, "its Expiration is not a time such as 2030-01-02T03:04:05Z");
    const char *token = value_of(object, "SessionToken") ?: value_of(object, "Token");
    if (s3_keys_make(access_key, secret_key, token, keys, error) < 0)
        return -error->number;
    keys->expires_ms = expires_ms;
    return 0;
}

/* The format has no comment after a value, so the server would refuse such keys without saying why. */
static int check_one_word(const json_t *section, const char *key, struct error *error)
{
    for (const char *at = tool_config_get(section, key); at && *at; at++)
        if (*at <= ' ' || *at > '~')
            return error_set(error, EINVAL, "its %s must be one word of ASCII, with no comment after it",
                             key);
    return 0;
}

/* AWS's other file, `config`, has the word "profile" in its headings. */
static int parse_profile(struct slice text, const char *profile, struct s3_keys *keys, struct error *error)
{
    AUTO_JSON json_t *section = alloc_checked(json_object());
    AUTO_FREE char *long_name = alloc_printf("profile %s", profile);
    tool_config_parse(text, long_name, section);
    tool_config_parse(text, profile, section);
    const char *access_key = tool_config_get(section, "aws-access-key-id");
    const char *secret_key = tool_config_get(section, "aws-secret-access-key");
    if (!access_key || !secret_key)
        return error_set(error, EINVAL, "it is not a JSON object, and has no profile [%s] with an %s",
                         profile, access_key ? "aws_secret_access_key" : "aws_access_key_id");
    if (check_one_word(section, "aws-access-key-id", error) < 0 ||
        check_one_word(section, "aws-secret-access-key", error) < 0 ||
        check_one_word(section, "aws-session-token", error) < 0)
        return -error->number;
    return s3_keys_make(access_key, secret_key, tool_config_get(section, "aws-session-token"), keys, error);
}

int s3_keys_parse(struct slice text, const char *profile, struct s3_keys *keys, struct error *error)
{
    while (text.size > 0 && strchr(" \t\r\n", text.data[0]))
        text = slice_skip(text, 1);
    if (text.size == 0)
        return error_set(error, EINVAL, "it is empty");
    return profile && text.data[0] != '{' ? parse_profile(text, profile, keys, error)
                                          : parse_json(text, keys, error);
}

struct s3_keys s3_keys_copy(const struct s3_keys *keys)
{
    return (struct s3_keys){copy_of(keys->access_key), copy_of(keys->secret_key),
                            copy_of(keys->session_token), keys->expires_ms};
}

void s3_keys_release(struct s3_keys *keys)
{
    free(keys->access_key);
    free(keys->secret_key);
    free(keys->session_token);
    *keys = (struct s3_keys){0};
}

bool s3_keys_equal(const struct s3_keys *a, const struct s3_keys *b)
{
    return slice_is(slice_of(a->access_key), b->access_key) &&
           slice_is(slice_of(a->secret_key), b->secret_key) &&
           slice_is(slice_of(a->session_token), b->session_token);
}

int64_t s3_keys_renewal_ms(const struct s3_keys *keys, int64_t now_ms)
{
    return keys->expires_ms - MIN((keys->expires_ms - now_ms) / 2, RENEW_EARLY_MS);
}
