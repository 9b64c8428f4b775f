#include "worker/services/blobs/store/stream.h"

#include "common/alloc/alloc.h"

#include <openssl/evp.h>
#include <sys/param.h>

enum {
    BLOCK_BYTES = 128 << 10,
};

DEFINE_CLEANUP(EVP_MD_CTX *, EVP_MD_CTX_free)

static int append_bytes(void *context, struct slice bytes, struct error *error)
{
    struct buffer *buffer = context;
    buffer_append(buffer, bytes.data, bytes.size);
    return buffer->failed ? error_no_memory(error) : 0;
}

struct byte_sink buffer_sink(struct buffer *buffer)
{
    return (struct byte_sink){append_bytes, buffer};
}

int stream_write(int fd, int64_t offset, struct slice bytes)
{
    for (size_t done = 0; done < bytes.size;) {
        ssize_t written =
            TEMP_FAILURE_RETRY(pwrite(fd, bytes.data + done, bytes.size - done, offset + (off_t)done));
        if (written < 0)
            return -1;
        done += (size_t)written;
    }
    return 0;
}

int stream_read(int fd, struct byte_range range, struct byte_sink sink, const atomic_bool *stop,
                struct error *error)
{
    AUTO_FREE char *block = alloc_checked(malloc(BLOCK_BYTES));
    for (int64_t done = 0; done < range.length;) {
        if (*stop)
            return error_set(error, ECANCELED, "it was cancelled");
        size_t wanted = (size_t)MIN(range.length - done, BLOCK_BYTES);
        ssize_t got = TEMP_FAILURE_RETRY(pread(fd, block, wanted, range.offset + done));
        if (got <= 0)
            return error_set(error, EIO, "cannot read it: %s", got < 0 ? strerror(errno) : "it ends early");
        if (sink.take(sink.context, (struct slice){block, (size_t)got}, error) < 0)
            return -error->number;
        done += got;
    }
    return 0;
}

struct blob_content content_of_bytes(struct slice bytes)
{
    return (struct blob_content){.bytes = bytes, .fd = -1, .size = (int64_t)bytes.size};
}

int content_write_to(const struct blob_content *content, struct byte_sink sink, const atomic_bool *stop,
                     struct error *error)
{
    if (content->bytes.data)
        return sink.take(sink.context, content->bytes, error);
    return stream_read(content->fd, (struct byte_range){0, content->size}, sink, stop, error);
}

static int hash_bytes(void *hash, struct slice bytes, UNUSED struct error *error)
{
    alloc_require(EVP_DigestUpdate(hash, bytes.data, bytes.size));
    return 0;
}

int content_digest(struct blob_content *content, const atomic_bool *stop, struct error *error)
{
    CLEANUP(EVP_MD_CTX_free_at) EVP_MD_CTX *hash = alloc_checked(EVP_MD_CTX_new());
    alloc_require(EVP_DigestInit(hash, EVP_sha256()));
    if (content_write_to(content, (struct byte_sink){hash_bytes, hash}, stop, error) < 0)
        return -error->number;
    unsigned char digest[SHA256_SIZE];
    alloc_require(EVP_DigestFinal(hash, digest, NULL));
    hex_format(digest, sizeof digest, content->sha256);
    return 0;
}
