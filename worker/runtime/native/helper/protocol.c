#include "worker/runtime/native/helper/protocol.h"

#include "common/alloc/alloc.h"

/* NULL travels as the empty string. */
static void put(struct buffer *text, const char *string)
{
    buffer_append(text, string ? string : "", string ? strlen(string) + 1 : 1);
}

static const char *take(const char **text)
{
    const char *string = *text;
    *text += strlen(string) + 1;
    return *string ? string : NULL;
}

int helper_request_describe(struct helper_request *request, struct buffer *text,
                            const struct sandbox_spec *spec, const char *image_dir, struct error *error)
{
    request->spec = *spec;
    put(text, spec->workdir);
    put(text, image_dir);
    put(text, spec->tenant);
    for (size_t i = 0; i < spec->mount_count; i++) {
        put(text, spec->mounts[i].host_dir);
        put(text, spec->mounts[i].subpath);
        put(text, spec->mounts[i].path);
        put(text, spec->mounts[i].read_only ? "ro" : NULL);
    }
    for (request->gpu_count = 0; spec->gpus && spec->gpus[request->gpu_count]; request->gpu_count++)
        put(text, spec->gpus[request->gpu_count]);
    alloc_require(!text->failed);

    if (spec->mount_count > REQUEST_MAX_MOUNTS || request->gpu_count > REQUEST_MAX_GPUS ||
        text->size > REQUEST_MAX_TEXT)
        return error_set(error, E2BIG,
                         "a sandbox can have %d mounts and %d GPUs, with %d bytes of paths in all",
                         REQUEST_MAX_MOUNTS, REQUEST_MAX_GPUS, REQUEST_MAX_TEXT);
    return 0;
}

void helper_request_unpack(struct received_request *received)
{
    struct sandbox_spec *spec = &received->request.spec;
    const char *text = received->text;
    spec->workdir = take(&text);
    spec->image = take(&text);
    spec->tenant = take(&text);
    spec->mounts = received->mounts;
    for (size_t i = 0; i < spec->mount_count; i++) {
        received->mounts[i].host_dir = take(&text);
        received->mounts[i].subpath = take(&text);
        received->mounts[i].path = take(&text);
        received->mounts[i].read_only = take(&text);
    }
    spec->gpus = received->gpus;
    for (size_t i = 0; i < received->request.gpu_count; i++)
        received->gpus[i] = take(&text);
    received->gpus[received->request.gpu_count] = NULL;
}
