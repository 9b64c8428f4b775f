/* sandbox_collect(): gathers the files that a SUBPROCESS_COLLECT sends, within the spec's bounds. */
#include "common/alloc/alloc.h"
#include "worker/sandbox/file_request.h"
#include "worker/sandbox/request.h"

#include <limits.h>
#include <openssl/evp.h>

struct collection {
    struct sandbox_request request;
    sandbox_collected_fn *collected;
    struct frame_reader reader;
    size_t max_files;
    size_t room;
    bool overflowed;

    struct collected_file *files; /* own their paths and contents */
    size_t count;

    /* The file that is arriving, while `path` is set. */
    char *path;
    uint64_t size;
    struct buffer content;
    EVP_MD_CTX *digest;
};

static void release(struct sandbox_request *request)
{
    struct collection *collection = (struct collection *)request;
    for (size_t i = 0; i < collection->count; i++) {
        free((char *)collection->files[i].path.data);
        free((char *)collection->files[i].content.data);
    }
    free(collection->files);
    free(collection->path);
    buffer_release(&collection->content);
    frame_reader_release(&collection->reader);
    EVP_MD_CTX_free(collection->digest);
}

static bool begin_file(struct collection *collection, struct slice path)
{
    if (path.size == 0 || path.size >= PATH_MAX || slice_has_nul(path))
        return false;
    collection->overflowed = collection->count == collection->max_files;
    collection->path = alloc_copy(path.data, path.size);
    collection->size = 0;
    return EVP_DigestInit_ex(collection->digest, EVP_sha256(), NULL);
}

static bool add_data(struct collection *collection, struct slice data)
{
    collection->size += data.size;
    if (collection->size <= collection->room)
        buffer_append(&collection->content, data.data, data.size);
    else
        buffer_release(&collection->content);
    return !collection->content.failed && EVP_DigestUpdate(collection->digest, data.data, data.size);
}

static bool end_file(struct collection *collection)
{
    unsigned char digest[SHA256_SIZE];
    if (!EVP_DigestFinal_ex(collection->digest, digest, NULL))
        return false;

    struct collected_file file = {.path = slice_of(TAKE_PTR(collection->path)), .size = collection->size};
    hex_format(digest, sizeof digest, file.sha256);
    if (file.size <= collection->room) {
        file.content =
            (struct slice){alloc_copy(buffer_slice(&collection->content).data, file.size), file.size};
        collection->room -= file.size;
    }
    buffer_release(&collection->content);

    collection->files = alloc_checked(reallocarray(collection->files, collection->count + 1, sizeof file));
    collection->files[collection->count++] = file;
    return true;
}

static bool take_frame(struct collection *collection, const struct frame *frame)
{
    switch (frame->type) {
    case FRAME_FILE_PATH:
        return !collection->path && begin_file(collection, frame->payload);
    case FRAME_FILE_DATA:
        return collection->path && add_data(collection, frame->payload);
    case FRAME_FILE_END:
        return collection->path && end_file(collection);
    default:
        return false;
    }
}

static bool take_output(struct collection *collection, struct slice bytes)
{
    if (collection->overflowed)
        return true;
    buffer_append(&collection->reader.bytes, bytes.data, bytes.size);
    while (!collection->overflowed) {
        struct frame frame;
        int found = frame_reader_next(&collection->reader, &frame);
        if (found <= 0)
            return found == 0;
        if (!take_frame(collection, &frame))
            return false;
    }
    request_send(&collection->request, FRAME_KILL, NULL, 0);
    return true;
}

static int by_path(const void *a, const void *b)
{
    return strcmp(((const struct collected_file *)a)->path.data,
                  ((const struct collected_file *)b)->path.data);
}

static bool receive(struct sandbox_request *request, const struct frame *frame)
{
    struct collection *collection = (struct collection *)request;
    if (frame->type == FRAME_STDOUT)
        return take_output(collection, frame->payload);

    struct subprocess_end end;
    if (!request_read_end(frame, &end))
        return false;
    if (collection->count > 0)
        qsort(collection->files, collection->count, sizeof *collection->files, by_path);
    request_end(request);
    collection->collected(request->context, collection->files, collection->count,
                          collection->overflowed || file_subprocess_errno(&end) != 0);
    request_free(request);
    return true;
}

void sandbox_collect(struct sandbox *sandbox, const struct collect_spec *spec,
                     sandbox_collected_fn *collected, void *context)
{
    static const struct request_kind kind = {.receive = receive, .release = release};
    struct collection *collection = NEW(struct collection);
    *collection = (struct collection){
        .request = {.kind = &kind, .context = context},
        .collected = collected,
        .max_files = spec->max_files,
        .room = spec->max_content_bytes,
        .digest = alloc_checked(EVP_MD_CTX_new()),
    };

    /* A subprocess has at least one argument, and the empty glob matches nothing. */
    static const char *const nothing[] = {"", NULL};
    const struct subprocess_spec subprocess = {
        .start = file_subprocess_start(SUBPROCESS_COLLECT, spec->timeout_ms),
        .arguments = spec->globs[0] ? spec->globs : nothing,
    };
    request_begin_subprocess(sandbox, &collection->request, &subprocess);
}
