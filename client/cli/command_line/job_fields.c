#include "client/cli/command_line/job_fields.h"

#include "common/alloc/alloc.h"
#include "common/base/base64.h"
#include "common/base/utf8.h"

json_t *job_text(struct slice bytes, struct error *error)
{
    if (utf8_is_valid(bytes))
        return alloc_checked(json_from_bytes(bytes));
    error_set(error, EILSEQ, "it is not UTF-8, from byte %zu", utf8_valid_size(bytes) + 1);
    return NULL;
}

static json_t *member_or_new(json_t *object, const char *name, size_t name_size, json_t *(*make)(void))
{
    if (!json_object_getn(object, name, name_size))
        json_object_setn_new(object, name, name_size, make());
    return alloc_checked(json_object_getn(object, name, name_size));
}

/* Returns the object that holds the field, and moves `*field` to the last name of the path. */
static json_t *holder_of(json_t *job, const char **field)
{
    for (const char *dot; (dot = strchr(*field, '.')); *field = dot + 1)
        job = member_or_new(job, *field, (size_t)(dot - *field), json_object);
    return job;
}

int job_set(json_t *job, const char *field, json_t *value)
{
    json_t *holder = holder_of(job, &field);
    json_object_set_new(holder, field, alloc_checked(value));
    return 0;
}

int job_set_entry(json_t *job, const char *field, const char *key, json_t *value)
{
    json_t *holder = holder_of(job, &field);
    json_object_set_new(member_or_new(holder, field, strlen(field), json_object), key, alloc_checked(value));
    return 0;
}

int job_append(json_t *job, const char *field, json_t *value)
{
    json_t *holder = holder_of(job, &field);
    json_array_append_new(member_or_new(holder, field, strlen(field), json_array), alloc_checked(value));
    return 0;
}

int job_set_session(json_t *job, struct slice name, struct error *error)
{
    json_t *text = job_text(name, error);
    return text ? job_set(job, "session", text) : error_wrap(error, "the session's name");
}

void job_set_bytes(json_t *object, const char *name, struct slice bytes)
{
    /* Control characters grow sixfold as JSON, so even valid text can be smaller as base64. */
    AUTO_JSON json_t *text = utf8_is_valid(bytes) ? json_from_bytes(bytes) : NULL;
    if (text && json_text_size(text) <= base64_size(bytes.size) + sizeof "\"\"_base64") {
        job_set(object, name, TAKE_PTR(text));
        return;
    }
    AUTO_FREE char *encoded_name = alloc_printf("%s_base64", name);
    job_set(object, encoded_name, json_base64(bytes));
}

static char last_before(struct slice text, size_t end)
{
    while (end > 1 && strchr(" \t\r\n", text.data[end - 1]))
        end--;
    return text.data[end - 1];
}

void job_splice(struct buffer *text, const char *name, struct slice value_json)
{
    struct slice old = buffer_slice(text);
    if (old.size < 2 || old.data[0] != '{' || old.data[old.size - 1] != '}')
        return;
    struct slice replaced = json_text_member(old, name);
    size_t start = replaced.data ? (size_t)(replaced.data - old.data) : old.size - 1;
    size_t end = start + replaced.size;

    struct buffer spliced = {0};
    buffer_append(&spliced, old.data, start);
    if (!replaced.data)
        buffer_printf(&spliced, "%s\"%s\":", last_before(old, start) == '{' ? "" : ",", name);
    buffer_append(&spliced, value_json.data, value_json.size);
    buffer_append(&spliced, old.data + end, old.size - end);
    buffer_release(text);
    *text = spliced;
}
