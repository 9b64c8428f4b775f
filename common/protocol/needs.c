#include "common/protocol/needs.h"

#include "common/json/text.h"
#include "common/protocol/sandbox_field.h"

#include <ctype.h>

void needs_add(struct buffer *words, enum need_kind kind, const char *name)
{
    static const char *const kinds[] = {
        [NEED_LANGUAGE] = "language",
        [NEED_KNOWN_LANGUAGE] = "knows:language",
        [NEED_IMAGE] = "image",
        [NEED_VOLUME] = "volume",
        [NEED_NETWORK] = "network",
        [NEED_LABEL] = "label",
        [NEED_GPU] = "gpu",
        [NEED_SERVICE] = "service",
        [NEED_PROFILE] = "profile",
        [NEED_KNOWN_PROFILE] = "knows:profile",
        [NEED_PROFILE_HAS_IMAGE] = "image-from:profile",
        [NEED_PROFILE_HAS_GPUS] = "gpus-from:profile",
    };
    bool ignores_case = kind == NEED_LANGUAGE || kind == NEED_KNOWN_LANGUAGE;
    buffer_printf(words, "%s%s:", words->size > 0 ? " " : "", kinds[kind]);
    for (const unsigned char *at = (const unsigned char *)name; *at; at++) {
        char plain = (char)(ignores_case ? tolower(*at) : *at);
        if (*at > ' ' && *at < 0x7F && *at != '%')
            buffer_append(words, &plain, 1);
        else
            buffer_printf(words, "%%%02X", *at);
    }
}

/* Takes `names`. */
static void add_each(struct buffer *words, enum need_kind kind, json_t *names)
{
    words->failed |= !names;
    for (size_t i = 0; i < json_array_size(names); i++)
        needs_add(words, kind, json_string_value(json_array_get(names, i)));
    json_decref(names);
}

/* Whether the job has that member, or any item of its field `list` has. */
static bool mentions(const struct job *job, const char *list, const char *member)
{
    const json_t *items = job_field(job, list);
    for (size_t i = 0; i < json_array_size(items); i++)
        if (json_member(json_array_get(items, i), member))
            return true;
    return job_field(job, member);
}

static void add_checker(const struct job *job, struct buffer *words)
{
    const json_t *checker = json_member(job_field(job, "compare"), "checker");
    const char *language = json_member_string(checker, "language");
    if (checker)
        needs_add(words, NEED_LANGUAGE, language ? language : DEFAULT_LANGUAGE);
}

static void add_services(const struct job *job, struct buffer *words)
{
    const char *files = job->op->id == OP_ID_file_import ? "attachments" : "files";
    if (job->op->id == OP_ID_blob_put || mentions(job, files, "blob") ||
        mentions(job, "cases", "stdin_blob") || mentions(job, "cases", "expected_blob"))
        needs_add(words, NEED_SERVICE, SERVICE_BLOBS);
    if (mentions(job, files, "url"))
        needs_add(words, NEED_SERVICE, SERVICE_FETCH);
    const char *language = job_string(job, "language");
    if (language && strcasecmp(language, "python-vnc") == 0)
        needs_add(words, NEED_SERVICE, SERVICE_ENDPOINTS);
}

void needs_of_job(const struct job *job, struct buffer *words)
{
    const json_t *sandbox = job_field(job, "sandbox");
    const char *image = json_member_string(sandbox, "image");
    const char *language = job_string(job, "language");
    if (language || job_has_trait(job, OP_HAS_LANGUAGE))
        needs_add(words, image ? NEED_KNOWN_LANGUAGE : NEED_LANGUAGE, language ? language : DEFAULT_LANGUAGE);
    add_checker(job, words);
    add_services(job, words);
    if (!sandbox)
        return;

    const char *profile = json_member_string(sandbox, "profile");
    if (profile)
        needs_add(words, NEED_PROFILE, profile);
    if (image)
        needs_add(words, NEED_IMAGE, image);
    const json_t *volumes = json_member(sandbox, "volumes");
    for (size_t i = 0; i < json_array_size(volumes); i++)
        needs_add(words, NEED_VOLUME, json_member_string(json_array_get(volumes, i), "name"));
    const char *network = sandbox_field_network_kind(sandbox);
    if (strcmp(network, "none") != 0)
        needs_add(words, NEED_NETWORK, network);
    add_each(words, NEED_LABEL, sandbox_field_labels(sandbox));
    add_each(words, NEED_GPU, sandbox_field_gpus(sandbox));
}
