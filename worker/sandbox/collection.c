#include "worker/sandbox/collection.h"

#include "common/alloc/alloc.h"
#include "worker/guest/channel/frame.h"
#include "worker/guest/channel/messages.h"

#include <limits.h>
#include <openssl/evp.h>

struct collection {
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

struct collection *collection_new(const struct collect_spec *spec)
{
    struct collection *collection = NEW(struct collection);
    collection->max_files = spec->max_files;
    collection->room = spec->max_content_bytes;
    collection->digest = alloc_checked(EVP_MD_CTX_new());
    return collection;
}

void collection_destroy(struct collection *collection)
{
    if (!collection)
        return;
    for (size_t i = 0; i < collection->count; i++) {
        free((char *)collection->files[i].path.data);
        free((char *)collection->files[i].content.data);
    }
    free(collection->files);
    free(collection->path);
    buffer_release(&collection->content);
    frame_reader_release(&collection->reader);
    EVP_MD_CTX_free(collection->digest);
    free(collection);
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

bool collection_feed(struct collection *collection, struct slice bytes)
{
    if (!collection->overflowed)
        buffer_append(&collection->reader.bytes, bytes.data, bytes.size);
    while (!collection->overflowed) {
        struct frame frame;
        int found = frame_reader_next(&collection->reader, &frame);
        if (found <= 0)
            return found == 0;
        if (!take_frame(collection, &frame))
            return false;
    }
    return true;
}

bool collection_overflowed(const struct collection *collection)
{
    return collection->overflowed;
}

static int by_path(const void *a, const void *b)
{
    return strcmp(((const struct collected_file *)a)->path.data,
                  ((const struct collected_file *)b)->path.data);
}

const struct collected_file *collection_finish(struct collection *collection, size_t *count)
{
    if (collection->count > 0)
        qsort(collection->files, collection->count, sizeof *collection->files, by_path);
    *count = collection->count;
    return collection->files;
}
