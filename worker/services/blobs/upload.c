/* Chunks are deleted once they are joined. A receipt is written first, to answer a last chunk that comes
 * again. */
#include "worker/services/blobs/upload.h"

#include "common/alloc/alloc.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    GROWTH = 256,
    MAX_CHUNKS = 65536,
    MAX_RECEIPT_BYTES = 256,
};

void chunks_add(struct chunks *chunks, struct chunk chunk)
{
    if (chunks->count % GROWTH == 0)
        chunks->items = alloc_checked(reallocarray(chunks->items, chunks->count + GROWTH, sizeof chunk));
    chunks->items[chunks->count++] = chunk;
}

void chunks_release(struct chunks *chunks)
{
    free(chunks->items);
    *chunks = (struct chunks){0};
}

static int compare_offsets(const void *first, const void *second)
{
    const struct chunk *a = first, *b = second;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

int64_t chunks_link(struct chunks *chunks, int64_t end, struct chunks *chain)
{
    if (chunks->count > 0)
        qsort(chunks->items, chunks->count, sizeof *chunks->items, compare_offsets);
    int64_t reach = 0;
    for (size_t i = 0; i < chunks->count && reach < end; i++) {
        if (chunks->items[i].offset == reach) {
            chunks_add(chain, chunks->items[i]);
            reach += chunks->items[i].size;
        }
    }
    return reach;
}

/* Stored as three lines. Zeroed is none. */
struct receipt {
    struct sha256_hex digest;
    struct sha256_hex ending; /* of the last chunk's offset and bytes */
    struct sha256_hex record; /* absent if empty */
};

static int put_bytes(const struct tenant_blobs *tenant_blobs, struct key key, struct slice bytes,
                     struct error *error)
{
    struct payload payload = payload_of_bytes(bytes);
    sha256_text(bytes, payload.sha256);
    return tenant_blobs->store->driver->put(tenant_blobs->store, key.text, &payload, tenant_blobs->stop,
                                            error);
}

static int check_reach(const struct tenant_blobs *tenant_blobs, const struct upload_chunk *chunk,
                       struct error *error)
{
    if (tenant_blobs_check_size(tenant_blobs, chunk->offset, error) < 0)
        return -error->number;
    return tenant_blobs_check_size(tenant_blobs, chunk->offset + (int64_t)chunk->bytes.size, error);
}

int upload_add(const struct tenant_blobs *tenant_blobs, const struct upload_chunk *chunk, struct error *error)
{
    if (check_reach(tenant_blobs, chunk, error) < 0)
        return -error->number;
    if (chunk->bytes.size == 0)
        return 0;
    return put_bytes(tenant_blobs, key_of_chunk(&tenant_blobs->tenant, &chunk->upload, chunk->offset),
                     chunk->bytes, error);
}

static struct sha256_hex ending_of(const struct upload_chunk *last)
{
    AUTO_FREE char *text = alloc_printf("%" PRId64 " %s", last->offset, sha256_hex_of(last->bytes).hex);
    return sha256_hex_of(slice_of(text));
}

/* Leaves `receipt` alone unless there is one for an equal last chunk. */
static int read_receipt(const struct tenant_blobs *tenant_blobs, const struct upload_chunk *last,
                        struct receipt *receipt, struct error *error)
{
    const struct key key = key_of_receipt(&tenant_blobs->tenant, &last->upload);
    AUTO_BUFFER struct buffer text = {0};
    if (tenant_blobs->store->driver->get(tenant_blobs->store, key.text, (struct range){0, MAX_RECEIPT_BYTES},
                                         buffer_sink(&text), tenant_blobs->stop, error) < 0)
        return error->number == ENOENT ? 0 : -error->number;
    struct receipt read = {0};
    if (sscanf(buffer_slice(&text).data, "%64s %64s %64s", read.digest.hex, read.ending.hex,
               read.record.hex) >= 2 &&
        sha256_hex_equal(&read.ending, ending_of(last)) &&
        (!last->expected.hex[0] || sha256_hex_equal(&last->expected, read.digest)))
        *receipt = read;
    return 0;
}

static int write_receipt(const struct tenant_blobs *tenant_blobs, const struct upload_chunk *last,
                         const struct sha256_hex *digest, struct error *error)
{
    AUTO_FREE char *text = alloc_printf("%s\n%s\n%s\n", digest->hex, ending_of(last).hex, last->record.hex);
    return put_bytes(tenant_blobs, key_of_receipt(&tenant_blobs->tenant, &last->upload), slice_of(text),
                     error);
}

static int note_chunk(void *context, const struct listed_object *object, struct error *error)
{
    struct chunks *chunks = context;
    int64_t offset = key_chunk_offset(object->key);
    if (offset < 0 || object->is_expired)
        return 0;
    if (chunks->count == MAX_CHUNKS)
        return error_set(error, EFBIG, "an upload has at most %d chunks", MAX_CHUNKS);
    chunks_add(chunks, (struct chunk){offset, object->size});
    return 0;
}

/* -ENOENT if a chunk has gone or changed since it was listed. */
static int join(const struct tenant_blobs *tenant_blobs, const struct upload_chunk *last,
                const struct chunks *chain, struct sha256_hex *digest, struct error *error)
{
    struct store *store = tenant_blobs->store;
    CLEANUP(spool_destroy_at) struct spool *spool = spool_new(&tenant_blobs->blobs->spool_room);
    for (size_t i = 0; i < chain->count; i++) {
        const struct chunk *chunk = &chain->items[i];
        const struct key key = key_of_chunk(&tenant_blobs->tenant, &last->upload, chunk->offset);
        if (store->driver->get(store, key.text, (struct range){0, WHOLE}, spool_sink(spool),
                               tenant_blobs->stop, error) < 0)
            return -error->number;
        if (spool_size(spool) != chunk->offset + chunk->size)
            return store_lacks(error);
    }
    if (spool_append(spool, last->bytes, error) < 0 ||
        tenant_blobs_put(tenant_blobs, spool_payload(spool), &last->expected, digest, error) < 0)
        return -error->number;
    return write_receipt(tenant_blobs, last, digest, error);
}

/* What is left behind expires. */
static void remove_chunks(const struct tenant_blobs *tenant_blobs, const struct sha256_hex *upload,
                          const struct chunks *chunks)
{
    struct error ignored;
    for (size_t i = 0; i < chunks->count; i++) {
        const struct key key = key_of_chunk(&tenant_blobs->tenant, upload, chunks->items[i].offset);
        if (tenant_blobs->store->driver->remove(tenant_blobs->store, key.text, tenant_blobs->stop, &ignored) <
            0)
            return;
    }
}

int upload_finish(const struct tenant_blobs *tenant_blobs, const struct upload_chunk *last,
                  struct upload_end *end, struct error *error)
{
    struct receipt receipt = {0};
    if (check_reach(tenant_blobs, last, error) < 0 || read_receipt(tenant_blobs, last, &receipt, error) < 0)
        return -error->number;
    if (receipt.record.hex[0] && sha256_hex_equal(&receipt.record, last->record)) {
        *end = (struct upload_end){.state = UPLOAD_WHOLE, .digest = receipt.digest};
        return 0;
    }

    CLEANUP(chunks_release) struct chunks chunks = {0}, chain = {0};
    const struct key folder = key_of_chunks(&tenant_blobs->tenant, &last->upload);
    const struct listing listing = {folder.text, note_chunk, &chunks};
    if (tenant_blobs->store->driver->list(tenant_blobs->store, &listing, tenant_blobs->stop, error) < 0)
        return -error->number;
    int64_t reach = chunks_link(&chunks, last->offset, &chain);
    if (reach > last->offset)
        return error_set(error, EINVAL,
                         "the last chunk starts at offset %" PRId64 ", inside one that ends at %" PRId64,
                         last->offset, reach);

    *end = (struct upload_end){UPLOAD_INCOMPLETE, receipt.digest, reach, chunks.count};
    if (reach < last->offset) {
        if (receipt.digest.hex[0] && chunks.count == 0)
            end->state = UPLOAD_SEEMS_REPEATED;
        return 0;
    }
    if (join(tenant_blobs, last, &chain, &end->digest, error) < 0)
        return error->number == ENOENT ? 0 : -error->number;
    remove_chunks(tenant_blobs, &last->upload, &chunks);
    end->state = UPLOAD_WHOLE;
    return 0;
}
