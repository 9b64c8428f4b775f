#include "worker/images/tar_stream.h"

#include "common/alloc/alloc.h"
#include "common/base/cleanup.h"

#include <openssl/evp.h>

enum {
    BLOCK_BYTES = 64 << 10,
};

DEFINE_CLEANUP(struct archive *, archive_read_free)
DEFINE_CLEANUP(EVP_MD_CTX *, EVP_MD_CTX_free)

/* One libarchive reader only uncompresses, so that the bytes can be hashed. A second one parses them. */
struct tar_source {
    struct archive *uncompressor;
    EVP_MD_CTX *hash;
    int64_t bytes;
    char block[BLOCK_BYTES];
};

static EVP_MD_CTX *hash_new(void)
{
    EVP_MD_CTX *hash = alloc_checked(EVP_MD_CTX_new());
    alloc_require(EVP_DigestInit(hash, EVP_sha256()));
    return hash;
}

static void hash_finish(EVP_MD_CTX *hash, char digest[SHA256_TEXT_SIZE])
{
    unsigned char bytes[SHA256_SIZE];
    alloc_require(EVP_DigestFinal(hash, bytes, NULL));
    hex_format(bytes, sizeof bytes, digest);
}

int tar_stream_failure(struct archive *archive, struct error *error)
{
    const char *reason = archive_error_string(archive);
    if (archive_errno(archive) == ENOSPC)
        return error_set(error, ENOSPC, "the disk is full");
    return error_set(error, EIO, "cannot unpack it as a tar: %s", reason ? reason : "it is damaged");
}

static la_ssize_t next_block(struct archive *tar, void *context, const void **block)
{
    struct tar_source *source = context;
    la_ssize_t size = archive_read_data(source->uncompressor, source->block, sizeof source->block);
    if (size < 0) {
        archive_copy_error(tar, source->uncompressor);
        return ARCHIVE_FATAL;
    }
    source->bytes += size;
    if (source->bytes > TAR_MAX_BYTES) {
        archive_set_error(tar, EFBIG, "it is larger than %d GiB", (int)(TAR_MAX_BYTES >> 30));
        return ARCHIVE_FATAL;
    }
    alloc_require(EVP_DigestUpdate(source->hash, source->block, (size_t)size));
    *block = source->block;
    return size;
}

static int visit_all(struct tar_source *source, tar_visit_fn *visit, void *context, struct error *error)
{
    CLEANUP(archive_read_free_at) struct archive *tar = alloc_checked(archive_read_new());
    archive_read_support_format_tar(tar);
    int status = archive_read_open(tar, source, NULL, next_block, NULL);
    struct archive_entry *entry;
    /* libarchive warns of a name that is not ASCII, but keeps its bytes. */
    while (status == ARCHIVE_OK || status == ARCHIVE_WARN) {
        status = archive_read_next_header(tar, &entry);
        if ((status == ARCHIVE_OK || status == ARCHIVE_WARN) && visit(context, tar, entry, error) < 0)
            return -error->number;
    }
    if (status != ARCHIVE_EOF)
        return tar_stream_failure(tar, error);

    /* The digest covers the padding after the last entry too. */
    const void *block;
    la_ssize_t size;
    while ((size = next_block(tar, source, &block)) > 0)
        continue;
    return size < 0 ? tar_stream_failure(tar, error) : 0;
}

int tar_stream_read(int fd, tar_visit_fn *visit, void *context, char digest[SHA256_TEXT_SIZE],
                    struct error *error)
{
    CLEANUP(archive_read_free_at) struct archive *uncompressor = alloc_checked(archive_read_new());
    CLEANUP(EVP_MD_CTX_free_at) EVP_MD_CTX *hash = hash_new();
    archive_read_support_filter_all(uncompressor);
    archive_read_support_format_empty(uncompressor); /* before "raw", which would take no bytes too */
    archive_read_support_format_raw(uncompressor);
    struct archive_entry *whole;
    int status = archive_read_open_fd(uncompressor, fd, BLOCK_BYTES);
    if (status == ARCHIVE_OK)
        status = archive_read_next_header(uncompressor, &whole);
    if (status != ARCHIVE_OK && status != ARCHIVE_EOF)
        return tar_stream_failure(uncompressor, error);

    /* No bytes at all, compressed or not, are a tar with no entries. */
    struct tar_source source = {.uncompressor = uncompressor, .hash = hash};
    if (status == ARCHIVE_OK && visit_all(&source, visit, context, error) < 0)
        return -error->number;
    hash_finish(hash, digest);
    return 0;
}

int tar_stream_file_digest(int fd, char digest[SHA256_TEXT_SIZE], struct error *error)
{
    CLEANUP(EVP_MD_CTX_free_at) EVP_MD_CTX *hash = hash_new();
    char block[BLOCK_BYTES];
    ssize_t size;
    for (off_t offset = 0; (size = pread(fd, block, sizeof block, offset)) > 0; offset += size)
        alloc_require(EVP_DigestUpdate(hash, block, (size_t)size));
    if (size < 0)
        return error_errno(error, "cannot read it");
    hash_finish(hash, digest);
    return 0;
}
