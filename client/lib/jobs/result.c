#include "client/lib/jobs/result.h"

#include "common/base/base64.h"
#include "common/json/text.h"

#include <limits.h>

struct sandq_result {
    struct buffer text;
    json_t *object;
    struct buffer binary_stdout; /* empty where the text in `object` is exact */
    struct buffer binary_stderr;
    void *user_data;
};

static bool decode_member(const json_t *object, const char *name, struct buffer *bytes)
{
    struct slice encoded = json_slice(json_member(object, name));
    return !encoded.data || base64_decode(bytes, encoded);
}

int result_adopt(struct buffer *text, void *user_data, sandq_result **result, struct error *error)
{
    sandq_result *made = text->failed ? NULL : malloc(sizeof *made);
    if (!made)
        return error_no_memory(error);
    *made = (sandq_result){.text = buffer_take(text), .user_data = user_data};
    made->object = json_text_parse(buffer_slice(&made->text), error);
    if (!sandq_result_status(made) || !decode_member(made->object, "stdout_base64", &made->binary_stdout) ||
        !decode_member(made->object, "stderr_base64", &made->binary_stderr)) {
        sandq_result_destroy(made);
        return error_set(error, EPROTO, "a job was answered with something that is not a result");
    }
    *result = made;
    return 0;
}

void sandq_result_destroy(sandq_result *result)
{
    if (!result)
        return;
    buffer_release(&result->text);
    buffer_release(&result->binary_stdout);
    buffer_release(&result->binary_stderr);
    json_decref(result->object);
    free(result);
}

const json_t *result_data(const sandq_result *result, const char *name)
{
    return json_member(json_member(result->object, "data"), name);
}

static const char *hand_out(struct slice bytes, size_t *size)
{
    if (size)
        *size = bytes.size;
    return bytes.data ? bytes.data : "";
}

const char *sandq_result_json(const sandq_result *result, size_t *size)
{
    return hand_out(buffer_slice(&result->text), size);
}

void *sandq_result_user_data(const sandq_result *result)
{
    return result->user_data;
}

const char *sandq_result_status(const sandq_result *result)
{
    return json_member_string(result->object, "status");
}

static int natural_member(const sandq_result *result, const char *name, int otherwise)
{
    int64_t number = json_int64(json_member(result->object, name), otherwise);
    return number >= 0 && number <= INT_MAX ? (int)number : otherwise;
}

int sandq_result_exit_code(const sandq_result *result)
{
    return natural_member(result, "exit_code", -1);
}

int sandq_result_signal(const sandq_result *result)
{
    return natural_member(result, "signal", 0);
}

static struct slice exact_output(const sandq_result *result, const char *name, const struct buffer *binary)
{
    return binary->size > 0 ? buffer_slice(binary) : json_slice(json_member(result->object, name));
}

const char *sandq_result_stdout(const sandq_result *result, size_t *size)
{
    return hand_out(exact_output(result, "stdout", &result->binary_stdout), size);
}

const char *sandq_result_stderr(const sandq_result *result, size_t *size)
{
    return hand_out(exact_output(result, "stderr", &result->binary_stderr), size);
}

const char *sandq_result_error_code(const sandq_result *result)
{
    return json_member_string(json_member(result->object, "error"), "code");
}

const char *sandq_result_error_message(const sandq_result *result)
{
    return json_member_string(json_member(result->object, "error"), "message");
}
