#include "common/protocol/needs.h"

#include <ctype.h>

void need_of_language(const char *name, char need[NEED_SIZE])
{
    char escaped[ESCAPED_LABEL_SIZE];
    label_escape(slice_of(name), escaped);
    for (char *at = escaped; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    snprintf(need, NEED_SIZE, "language:%s", escaped);
}

void needs_of_job(const struct job *job, struct buffer *needs)
{
    const char *language = json_string_value(job_field(job, "language"));
    if (!language && job->op->id != OP_ID_run)
        return;
    char need[NEED_SIZE];
    need_of_language(language ? language : DEFAULT_LANGUAGE, need);
    buffer_append_text(needs, need);
}
