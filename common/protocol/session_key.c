#include "common/protocol/session_key.h"

static bool is_unreserved(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '-' ||
           c == '.' || c == '_' || c == '~';
}

void label_escape(struct slice label, char escaped[ESCAPED_LABEL_SIZE])
{
    size_t used = 0;
    for (size_t i = 0; i < label.size && used + 3 < ESCAPED_LABEL_SIZE; i++) {
        if (is_unreserved(label.data[i]))
            escaped[used++] = label.data[i];
        else
            used += (size_t)snprintf(escaped + used, 4, "%%%02X", (unsigned char)label.data[i]);
    }
    escaped[used] = '\0';
}

static void key_of(const struct job *job, struct slice name, char key[SESSION_KEY_SIZE])
{
    label_escape(job_tenant(job), key);
    size_t used = strlen(key);
    key[used++] = '/';
    label_escape(name, key + used);
}

void session_key_of(const struct job *job, char key[SESSION_KEY_SIZE])
{
    key_of(job, job_is_in_session(job) ? job->session : (struct slice){0}, key);
}

bool scope_key_of(const struct job *job, char key[SESSION_KEY_SIZE])
{
    if (!job_has_trait(job, OP_HAS_SCOPE))
        return false;
    key_of(job, job_slice(job, "scope"), key);
    return true;
}
