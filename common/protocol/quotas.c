#include "common/protocol/quotas.h"

#include "common/protocol/session_key.h"

enum {
    MAX_TENANT_BYTES = 256,
    MAX_DIGITS = 9,
};

static int append_one(const char *kind, long least, const char *item, struct buffer *text,
                      struct error *error)
{
    const char *equals = strrchr(item, '='), *count = equals ? equals + 1 : item;
    size_t digits = strspn(count, "0123456789");
    if (equals == item || (equals && equals - item > MAX_TENANT_BYTES) || digits == 0 ||
        digits > MAX_DIGITS || count[digits] != '\0' || strtol(count, NULL, 10) < least)
        return error_set(error, EINVAL,
                         "--tenant-%s: '%.80s' is not N or TENANT=N, with N from %ld to 999999999", kind,
                         item, least);

    char tenant[ESCAPED_LABEL_SIZE] = "*", name[ESCAPED_LABEL_SIZE + 16];
    if (equals)
        label_escape((struct slice){item, (size_t)(equals - item)}, tenant);
    snprintf(name, sizeof name, " %s:%s=", kind, tenant);
    if (text->data && strstr(text->data, name))
        return error_set(error, EINVAL, "--tenant-%s: '%.80s' is a second limit for the same tenants", kind,
                         item);
    buffer_printf(text, "%s%s", name, count);
    return 0;
}

int quotas_append(const struct settings *settings, struct buffer *text, struct error *error)
{
    /* Jobs wait for their quota, so with a quota of 0 they would wait for ever. */
    for (size_t i = 0; i < settings->tenant_jobs.count; i++)
        if (append_one("jobs", 1, settings->tenant_jobs.items[i], text, error) < 0)
            return -error->number;
    for (size_t i = 0; i < settings->tenant_sessions.count; i++)
        if (append_one("sessions", 0, settings->tenant_sessions.items[i], text, error) < 0)
            return -error->number;
    return text->failed ? error_no_memory(error) : 0;
}
