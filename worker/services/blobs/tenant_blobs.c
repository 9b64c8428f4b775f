#include "worker/services/blobs/tenant_blobs.h"

#include "common/log/log.h"

#include <inttypes.h>

int tenant_blobs_check_size(const struct tenant_blobs *tenant, int64_t size, struct error *error)
{
    if (size <= tenant->blobs->max_blob_bytes)
        return 0;
    return error_set(error, EFBIG, "a blob has at most %" PRId64 " bytes (--max-blob-mib, --max-spool-mib)",
                     tenant->blobs->max_blob_bytes);
}

int tenant_blobs_put(const struct tenant_blobs *tenant, struct blob_content content,
                     const struct sha256_hex *expected, struct sha256_hex *digest, struct error *error)
{
    if (tenant_blobs_check_size(tenant, content.size, error) < 0 ||
        content_digest(&content, tenant->stop, error) < 0)
        return -error->number;
    struct sha256_hex found;
    memcpy(found.hex, content.sha256, sizeof found.hex);
    if (expected->hex[0] && !sha256_hex_equal(expected, found))
        return error_set(error, EINVAL, "the bytes that arrived have the sha256 %s, not the one given",
                         found.hex);
    const struct store_key key = key_of_blob(&tenant->name_digest, &found);
    if (tenant->store->driver->put(tenant->store, key.text, &content, tenant->stop, error) < 0)
        return -error->number;
    *digest = found;
    return 0;
}

static int verify(const struct tenant_blobs *tenant, const struct sha256_hex *digest,
                  struct blob_content content, struct error *error)
{
    if (content_digest(&content, tenant->stop, error) < 0)
        return -error->number;
    if (strcmp(content.sha256, digest->hex) == 0)
        return 0;
    log_warning("the blob store's %s does not match its digest",
                key_of_blob(&tenant->name_digest, digest).text);
    return error_set(error, EBADMSG,
                     "the store's copy is damaged, and does not match its digest; put it again");
}

static int name_failure(const struct sha256_hex *digest, struct error *error)
{
    return error_wrap(error, BLOB_PREFIX "%s", digest->hex);
}

int64_t tenant_blobs_read(const struct tenant_blobs *tenant, const struct sha256_hex *digest,
                          struct byte_range range, struct buffer *bytes, struct error *error)
{
    const struct store_key key = key_of_blob(&tenant->name_digest, digest);
    int64_t size =
        tenant->store->driver->get(tenant->store, key.text, range, buffer_sink(bytes), tenant->stop, error);
    const struct blob_content got = content_of_bytes(buffer_slice(bytes));
    if (size < 0 || (got.size == size && verify(tenant, digest, got, error) < 0))
        return name_failure(digest, error);
    return size;
}

static int download(const struct tenant_blobs *tenant, const char *key, struct blob_file *file,
                    struct error *error)
{
    struct blob_store *store = tenant->store;
    CLEANUP(spool_destroy_at) struct spool *spool = spool_new(&tenant->blobs->spool_budget);
    if (spool_append(spool, slice_of(""), error) < 0 ||
        store->driver->get(store, key, (struct byte_range){0, WHOLE}, spool_sink(spool), tenant->stop,
                           error) < 0)
        return -error->number;
    *file = blob_file_of_spool(TAKE_PTR(spool));
    return 0;
}

int tenant_blobs_open(const struct tenant_blobs *tenant, const struct sha256_hex *digest,
                      struct blob_file *file, struct error *error)
{
    struct blob_store *store = tenant->store;
    const struct store_key key = key_of_blob(&tenant->name_digest, digest);
    struct blob_file made = {0};
    int status = store->driver->open ? made.fd = store->driver->open(store, key.text, &made.size, error)
                                     : download(tenant, key.text, &made, error);
    if (status < 0)
        return name_failure(digest, error);
    if (verify(tenant, digest, (struct blob_content){.fd = made.fd, .size = made.size}, error) < 0) {
        blob_file_close(&made);
        return name_failure(digest, error);
    }
    *file = made;
    return 0;
}

struct blob_file blob_file_of_spool(struct spool *spool)
{
    return (struct blob_file){spool_fd(spool), spool_size(spool), spool};
}

void blob_file_close(struct blob_file *file)
{
    if (file->spool)
        spool_destroy(file->spool);
    else
        close_at(&file->fd);
    *file = (struct blob_file){.fd = -1};
}
