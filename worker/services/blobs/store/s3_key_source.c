#include "worker/services/blobs/store/s3_key_source.h"

#include "common/base/clock.h"
#include "common/base/text_file.h"
#include "common/base/variable.h"
#include "worker/services/blobs/store/credentials_command.h"

#include <sys/stat.h>

enum {
    COMMAND_TIMEOUT_MS = 30000,
};

static const char *const setting_names[S3_KEY_PART_COUNT] = {"s3-access-key", "s3-secret-key",
                                                             "s3-session-token"};

/* A pipe, such as a shell's <(...), has given its secret once and for all. */
static const char *file_to_read_again(const struct settings *settings, const char *name)
{
    const char *path = settings_secret_file(settings, name);
    struct stat status;
    return path && stat(path, &status) == 0 && S_ISREG(status.st_mode) ? path : NULL;
}

static int choose_values(const struct settings *settings, struct s3_key_source *source, struct error *error)
{
    /* A token in the environment belongs to the keys beside it. */
    const char *token = settings->s3_access_key ? NULL : variable_value("AWS_SESSION_TOKEN");
    struct s3_key_source made = {
        .values = {settings->s3_access_key ?: variable_value("AWS_ACCESS_KEY_ID"),
                   settings->s3_secret_key ?: variable_value("AWS_SECRET_ACCESS_KEY"),
                   settings->s3_session_token ?: token}};
    if (!made.values[S3_ACCESS_KEY] != !made.values[S3_SECRET_KEY])
        return error_set(error, EINVAL, "S3 needs both --s3-access-key and --s3-secret-key, or neither");
    for (int part = 0; part < S3_KEY_PART_COUNT; part++)
        made.value_files[part] = file_to_read_again(settings, setting_names[part]);
    *source = made;
    return 0;
}

int s3_key_source_choose(const struct settings *settings, struct s3_key_source *source, struct error *error)
{
    const char *file = settings->s3_credentials_file, *command = settings->s3_credentials_command;
    bool has_values = settings->s3_access_key || settings->s3_secret_key || settings->s3_session_token;
    if (has_values + (file != NULL) + (command != NULL) > 1)
        return error_set(error, EINVAL,
                         "give S3 only one of --s3-credentials-file, --s3-credentials-command, and its keys");
    if (settings->s3_profile && !file)
        return error_set(error, EINVAL, "--s3-profile needs --s3-credentials-file");
    if (!file && !command)
        return choose_values(settings, source, error);
    *source = (struct s3_key_source){
        .file = file,
        .profile = file ? settings->s3_profile ?: variable_value("AWS_PROFILE") ?: "default" : NULL,
        .command = command,
    };
    return 0;
}

bool s3_key_source_may_change(const struct s3_key_source *source)
{
    const char *const *files = source->value_files;
    return source->file || source->command || files[S3_ACCESS_KEY] || files[S3_SECRET_KEY] ||
           files[S3_SESSION_TOKEN];
}

static int read_value(const struct s3_key_source *source, enum s3_key_part part, struct buffer *value,
                      struct error *error)
{
    const char *path = source->value_files[part];
    if (!path && source->values[part])
        buffer_append_text(value, source->values[part]);
    if (path && settings_read_secret(value, path, error) < 0)
        return error_wrap(error, "%s", setting_names[part]);
    if (path && value->size == 0)
        return error_set(error, EINVAL, "%s: %s is empty", setting_names[part], path);
    return value->failed ? error_no_memory(error) : 0;
}

static int load_values(const struct s3_key_source *source, struct s3_keys *keys, struct error *error)
{
    AUTO_BUFFER struct buffer access_key = {0}, secret_key = {0}, token = {0};
    if (read_value(source, S3_ACCESS_KEY, &access_key, error) < 0 ||
        read_value(source, S3_SECRET_KEY, &secret_key, error) < 0 ||
        read_value(source, S3_SESSION_TOKEN, &token, error) < 0)
        return -error->number;
    return s3_keys_make(access_key.data, secret_key.data, token.data, keys, error);
}

static int parse_unexpired(struct slice text, const char *profile, struct s3_keys *keys, struct error *error)
{
    AUTO_S3_KEYS struct s3_keys parsed = {0};
    if (s3_keys_parse(text, profile, &parsed, error) < 0)
        return -error->number;
    if (parsed.expires_ms <= clock_wall_ms()) {
        char time[TIMESTAMP_SIZE];
        timestamp_format(parsed.expires_ms, time);
        return error_set(error, EKEYEXPIRED, "its credentials expired at %s", time);
    }
    *keys = TAKE_AND_LEAVE(parsed, (struct s3_keys){0});
    return 0;
}

static int load_file(const struct s3_key_source *source, struct s3_keys *keys, struct error *error)
{
    AUTO_BUFFER struct buffer text = {0};
    if (text_file_read_regular(&text, source->file, MAX_CREDENTIALS_BYTES, error) < 0)
        return error_wrap(error, "s3-credentials-file");
    if (parse_unexpired(buffer_slice(&text), source->profile, keys, error) < 0)
        return error_wrap(error, "s3-credentials-file %s", source->file);
    return 0;
}

static int load_command(const char *command, const atomic_bool *stop, struct s3_keys *keys,
                        struct error *error)
{
    AUTO_BUFFER struct buffer output = {0}, text = {0};
    if (credentials_command_run(command, COMMAND_TIMEOUT_MS, stop, &output, error) < 0)
        return error_wrap(error, "s3-credentials-command");
    if (text_file_decode(&text, buffer_slice(&output), MAX_CREDENTIALS_BYTES, error) < 0 ||
        parse_unexpired(buffer_slice(&text), NULL, keys, error) < 0)
        return error_wrap(error, "the output of s3-credentials-command");
    return 0;
}

int s3_key_source_load(const struct s3_key_source *source, const atomic_bool *stop, struct s3_keys *keys,
                       struct error *error)
{
    if (source->command)
        return load_command(source->command, stop, keys, error);
    return source->file ? load_file(source, keys, error) : load_values(source, keys, error);
}
