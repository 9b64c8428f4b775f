/* Chunks are deleted once they are joined. A marker is written first, in case the last chunk comes again. */
#include "worker/services/blobs/upload.h"

#include "common/alloc/alloc.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    GROWTH = 256,
    MAX_CHUNKS = 65536,
    MAX_MARKER_BYTES = 256,
};

void chunks_add(struct chunk_list *chunks, struct chunk_span chunk)
{
    if (chunks->count % GROWTH == 0)
        chunks->items = alloc_checked(reallocarray(chunks->items, chunks->count + GROWTH, sizeof chunk));
    chunks->items[chunks->count++] = chunk;
}

void chunks_release(struct chunk_list *chunks)
{
    free(chunks->items);
    *chunks = (struct chunk_list){0};
}

static int compare_offsets(const void *first, const void *second)
{
    const struct chunk_span *a = first, *b = second;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

int64_t chunks_chain(struct chunk_list *chunks, int64_t end, struct chunk_list *chain)
{
    if (chunks->count > 0)
        qsort(chunks->items, chunks->count, sizeof *chunks->items, compare_offsets);
    int64_t chain_end = 0;
    for (size_t i = 0; i < chunks->count && chain_end < end; i++) {
        if (chunks->items[i].offset == chain_end) {
            chunks_add(chain, chunks->items[i]);
            chain_end += chunks->items[i].size;
        }
    }
    return chain_end;
}

/* What a finished upload resulted in. It is stored as three lines. Zeroed is none. */
struct upload_marker {
    struct sha256_hex digest;
    struct sha256_hex last_chunk; /* of the last chunk's offset and bytes */
    struct sha256_hex record;     /* absent if empty */
};

static int put_bytes(const struct tenant_blobs *tenant, struct store_key key, struct slice bytes,
                     struct error *error)
{
    struct blob_content content = content_of_bytes(bytes);
    sha256_text(bytes, content.sha256);
    return tenant->store->driver->put(tenant->store, key.text, &content, tenant->stop, error);
}

static int check_chunk_end(const struct tenant_blobs *tenant, const struct upload_chunk *chunk,
                           struct error *error)
{
    if (tenant_blobs_check_size(tenant, chunk->offset, error) < 0)
        return -error->number;
    return tenant_blobs_check_size(tenant, chunk->offset + (int64_t)chunk->bytes.size, error);
}

int upload_add(const struct tenant_blobs *tenant, const struct upload_chunk *chunk, struct error *error)
{
    if (check_chunk_end(tenant, chunk, error) < 0)
        return -error->number;
    if (chunk->bytes.size == 0)
        return 0;
    return put_bytes(tenant, key_of_chunk(&tenant->name_digest, &chunk->upload, chunk->offset), chunk->bytes,
                     error);
}

static struct sha256_hex digest_last_chunk(const struct upload_chunk *last)
{
    AUTO_FREE char *text = alloc_printf("%" PRId64 " %s", last->offset, sha256_hex_of(last->bytes).hex);
    return sha256_hex_of(slice_of(text));
}

/* Leaves `marker` unchanged unless the stored marker is for an equal last chunk. */
static int read_marker(const struct tenant_blobs *tenant, const struct upload_chunk *last,
                       struct upload_marker *marker, struct error *error)
{
    const struct store_key key = key_of_marker(&tenant->name_digest, &last->upload);
    AUTO_BUFFER struct buffer text = {0};
    if (tenant->store->driver->get(tenant->store, key.text, (struct byte_range){0, MAX_MARKER_BYTES},
                                   buffer_sink(&text), tenant->stop, error) < 0)
        return error->number == ENOENT ? 0 : -error->number;
    struct upload_marker read = {0};
    if (sscanf(buffer_slice(&text).data, "%64s %64s %64s", read.digest.hex, read.last_chunk.hex,
               read.record.hex) >= 2 &&
        sha256_hex_equal(&read.last_chunk, digest_last_chunk(last)) &&
        (!last->expected.hex[0] || sha256_hex_equal(&last->expected, read.digest)))
        *marker = read;
    return 0;
}

static int write_marker(const struct tenant_blobs *tenant, const struct upload_chunk *last,
                        const struct sha256_hex *digest, struct error *error)
{
    AUTO_FREE char *text =
        alloc_printf("%s\n%s\n%s\n", digest->hex, digest_last_chunk(last).hex, last->record.hex);
    return put_bytes(tenant, key_of_marker(&tenant->name_digest, &last->upload), slice_of(text), error);
}

static int note_chunk(void *context, const struct listed_object *object, struct error *error)
{
    struct chunk_list *chunks = context;
    int64_t offset = key_chunk_offset(object->key);
    if (offset < 0 || object->is_expired)
        return 0;
    if (chunks->count == MAX_CHUNKS)
        return error_set(error, EFBIG, "an upload has at most %d chunks", MAX_CHUNKS);
    chunks_add(chunks, (struct chunk_span){offset, object->size});
    return 0;
}

/* -ENOENT if a chunk has gone or changed since it was listed. */
static int join(const struct tenant_blobs *tenant, const struct upload_chunk *last,
                const struct chunk_list *chain, struct sha256_hex *digest, struct error *error)
{
    struct blob_store *store = tenant->store;
    CLEANUP(spool_destroy_at) struct spool *spool = spool_new(&tenant->blobs->spool_budget);
    for (size_t i = 0; i < chain->count; i++) {
        const struct chunk_span *chunk = &chain->items[i];
        const struct store_key key = key_of_chunk(&tenant->name_digest, &last->upload, chunk->offset);
        if (store->driver->get(store, key.text, (struct byte_range){0, WHOLE}, spool_sink(spool),
                               tenant->stop, error) < 0)
            return -error->number;
        if (spool_size(spool) != chunk->offset + chunk->size)
            return store_not_found(error);
    }
    if (spool_append(spool, last->bytes, error) < 0 ||
        tenant_blobs_put(tenant, spool_content(spool), &last->expected, digest, error) < 0)
        return -error->number;
    return write_marker(tenant, last, digest, error);
}

/* A chunk that cannot be removed expires later. */
static void remove_chunks(const struct tenant_blobs *tenant, const struct sha256_hex *upload,
                          const struct chunk_list *chunks)
{
    struct error ignored;
    for (size_t i = 0; i < chunks->count; i++) {
        const struct store_key key = key_of_chunk(&tenant->name_digest, upload, chunks->items[i].offset);
        if (tenant->store->driver->remove(tenant->store, key.text, tenant->stop, &ignored) < 0)
            return;
    }
}

int upload_finish(const struct tenant_blobs *tenant, const struct upload_chunk *last, struct upload_end *end,
                  struct error *error)
{
    struct upload_marker marker = {0};
    if (check_chunk_end(tenant, last, error) < 0 || read_marker(tenant, last, &marker, error) < 0)
        return -error->number;
    if (marker.record.hex[0] && sha256_hex_equal(&marker.record, last->record)) {
        *end = (struct upload_end){.state = UPLOAD_WHOLE, .digest = marker.digest};
        return 0;
    }

    CLEANUP(chunks_release) struct chunk_list chunks = {0}, chain = {0};
    const struct store_key folder = key_of_chunks(&tenant->name_digest, &last->upload);
    const struct store_listing listing = {folder.text, note_chunk, &chunks};
    if (tenant->store->driver->list(tenant->store, &listing, tenant->stop, error) < 0)
        return -error->number;
    int64_t chain_end = chunks_chain(&chunks, last->offset, &chain);
    if (chain_end > last->offset)
        return error_set(error, EINVAL,
                         "the last chunk starts at offset %" PRId64 ", inside one that ends at %" PRId64,
                         last->offset, chain_end);

    *end = (struct upload_end){UPLOAD_INCOMPLETE, marker.digest, chain_end, chunks.count};
    if (chain_end < last->offset) {
        if (marker.digest.hex[0] && chunks.count == 0)
            end->state = UPLOAD_SEEMS_REPEATED;
        return 0;
    }
    if (join(tenant, last, &chain, &end->digest, error) < 0)
        return error->number == ENOENT ? 0 : -error->number;
    remove_chunks(tenant, &last->upload, &chunks);
    end->state = UPLOAD_WHOLE;
    return 0;
}
