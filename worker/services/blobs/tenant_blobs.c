#include "worker/services/blobs/tenant_blobs.h"

#include "common/log/log.h"

#include <inttypes.h>

int tenant_blobs_check_size(const struct tenant_blobs *tenant_blobs, int64_t size, struct error *error)
{
    if (size <= tenant_blobs->blobs->max_blob_bytes)
        return 0;
    return error_set(error, EFBIG, "a blob has at most %" PRId64 " bytes (--max-blob-mib, --max-spool-mib)",
                     tenant_blobs->blobs->max_blob_bytes);
}

int tenant_blobs_put(const struct tenant_blobs *tenant_blobs, struct payload payload,
                     const struct sha256_hex *expected, struct sha256_hex *digest, struct error *error)
{
    if (tenant_blobs_check_size(tenant_blobs, payload.size, error) < 0 ||
        payload_digest(&payload, tenant_blobs->stop, error) < 0)
        return -error->number;
    struct sha256_hex found;
    memcpy(found.hex, payload.sha256, sizeof found.hex);
    if (expected->hex[0] && !sha256_hex_equal(expected, found))
        return error_set(error, EINVAL, "the bytes that arrived have the sha256 %s, not the one given",
                         found.hex);
    const struct key key = key_of_blob(&tenant_blobs->tenant, &found);
    if (tenant_blobs->store->driver->put(tenant_blobs->store, key.text, &payload, tenant_blobs->stop, error) <
        0)
        return -error->number;
    *digest = found;
    return 0;
}

static int verify(const struct tenant_blobs *tenant_blobs, const struct sha256_hex *digest,
                  struct payload payload, struct error *error)
{
    if (payload_digest(&payload, tenant_blobs->stop, error) < 0)
        return -error->number;
    if (strcmp(payload.sha256, digest->hex) == 0)
        return 0;
    log_warning("the blob store's %s does not match its digest",
                key_of_blob(&tenant_blobs->tenant, digest).text);
    return error_set(error, EBADMSG,
                     "the store's copy is damaged, and does not match its digest; put it again");
}

static int name_failure(const struct sha256_hex *digest, struct error *error)
{
    return error_wrap(error, BLOB_PREFIX "%s", digest->hex);
}

int64_t tenant_blobs_read(const struct tenant_blobs *tenant_blobs, const struct sha256_hex *digest,
                          struct range range, struct buffer *bytes, struct error *error)
{
    const struct key key = key_of_blob(&tenant_blobs->tenant, digest);
    int64_t size = tenant_blobs->store->driver->get(tenant_blobs->store, key.text, range, buffer_sink(bytes),
                                                    tenant_blobs->stop, error);
    const struct payload got = payload_of_bytes(buffer_slice(bytes));
    if (size < 0 || (got.size == size && verify(tenant_blobs, digest, got, error) < 0))
        return name_failure(digest, error);
    return size;
}

static int download(const struct tenant_blobs *tenant_blobs, const char *key, struct blob_file *file,
                    struct error *error)
{
    struct store *store = tenant_blobs->store;
    CLEANUP(spool_destroy_at) struct spool *spool = spool_new(&tenant_blobs->blobs->spool_room);
    if (spool_append(spool, slice_of(""), error) < 0 ||
        store->driver->get(store, key, (struct range){0, WHOLE}, spool_sink(spool), tenant_blobs->stop,
                           error) < 0)
        return -error->number;
    *file = blob_file_of_spool(TAKE_PTR(spool));
    return 0;
}

int tenant_blobs_open(const struct tenant_blobs *tenant_blobs, const struct sha256_hex *digest,
                      struct blob_file *file, struct error *error)
{
    struct store *store = tenant_blobs->store;
    const struct key key = key_of_blob(&tenant_blobs->tenant, digest);
    struct blob_file made = {0};
    int status = store->driver->open ? made.fd = store->driver->open(store, key.text, &made.size, error)
                                     : download(tenant_blobs, key.text, &made, error);
    if (status < 0)
        return name_failure(digest, error);
    if (verify(tenant_blobs, digest, (struct payload){.fd = made.fd, .size = made.size}, error) < 0) {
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
