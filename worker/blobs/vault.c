#include "worker/blobs/vault.h"

#include "common/log/log.h"

#include <inttypes.h>

int vault_check_size(const struct vault *vault, int64_t size, struct error *error)
{
    if (size <= vault->blobs->max_blob_bytes)
        return 0;
    return error_set(error, EFBIG, "a blob has at most %" PRId64 " bytes (--max-blob-mib, --max-spool-mib)",
                     vault->blobs->max_blob_bytes);
}

int vault_put(const struct vault *vault, struct payload payload, const struct hashed *expected,
              struct hashed *digest, struct error *error)
{
    if (vault_check_size(vault, payload.size, error) < 0 || payload_digest(&payload, vault->stop, error) < 0)
        return -error->number;
    struct hashed found;
    memcpy(found.hex, payload.sha256, sizeof found.hex);
    if (expected->hex[0] && !hashed_is(expected, found))
        return error_set(error, EINVAL, "the bytes that arrived have the sha256 %s, not the one given",
                         found.hex);
    const struct key key = key_of_blob(&vault->tenant, &found);
    if (vault->store->driver->put(vault->store, key.text, &payload, vault->stop, error) < 0)
        return -error->number;
    *digest = found;
    return 0;
}

static int verify(const struct vault *vault, const struct hashed *digest, struct payload payload,
                  struct error *error)
{
    if (payload_digest(&payload, vault->stop, error) < 0)
        return -error->number;
    if (strcmp(payload.sha256, digest->hex) == 0)
        return 0;
    log_warning("the blob store's %s does not match its digest", key_of_blob(&vault->tenant, digest).text);
    return error_set(error, EBADMSG,
                     "the store's copy is damaged, and does not match its digest; put it again");
}

static int name_failure(const struct hashed *digest, struct error *error)
{
    return error_wrap(error, BLOB_PREFIX "%s", digest->hex);
}

int64_t vault_read(const struct vault *vault, const struct hashed *digest, struct range range,
                   struct buffer *bytes, struct error *error)
{
    const struct key key = key_of_blob(&vault->tenant, digest);
    int64_t size =
        vault->store->driver->get(vault->store, key.text, range, buffer_sink(bytes), vault->stop, error);
    const struct payload got = payload_of_bytes(buffer_slice(bytes));
    if (size < 0 || (got.size == size && verify(vault, digest, got, error) < 0))
        return name_failure(digest, error);
    return size;
}

static int download(const struct vault *vault, const char *key, struct blob_file *file, struct error *error)
{
    struct store *store = vault->store;
    CLEANUP(spool_destroy_at) struct spool *spool = spool_new(&vault->blobs->spool_room);
    if (spool_append(spool, slice_of(""), error) < 0 ||
        store->driver->get(store, key, (struct range){0, WHOLE}, spool_sink(spool), vault->stop, error) < 0)
        return -error->number;
    *file = blob_file_of_spool(TAKE_PTR(spool));
    return 0;
}

int vault_open(const struct vault *vault, const struct hashed *digest, struct blob_file *file,
               struct error *error)
{
    struct store *store = vault->store;
    const struct key key = key_of_blob(&vault->tenant, digest);
    struct blob_file made = {0};
    int status = store->driver->open ? made.fd = store->driver->open(store, key.text, &made.size, error)
                                     : download(vault, key.text, &made, error);
    if (status < 0)
        return name_failure(digest, error);
    if (verify(vault, digest, (struct payload){.fd = made.fd, .size = made.size}, error) < 0) {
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
