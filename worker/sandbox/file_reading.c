#include "worker/sandbox/file_reading.h"

#include "common/alloc/alloc.h"

#include <openssl/evp.h>
#include <sys/param.h>

struct file_reader {
    struct file_reading_spec spec; /* its `path` is no longer valid */
    file_read_fn *done;
    void *context;
    int64_t size;
    struct buffer kept;
    EVP_MD_CTX *digest; /* or NULL */
};

static bool take_bytes(void *context, struct slice bytes)
{
    struct file_reader *reader = context;
    const struct file_reading_spec *spec = &reader->spec;
    reader->size += (int64_t)bytes.size;
    if (reader->size > spec->most)
        return false;
    if (reader->digest)
        alloc_require(EVP_DigestUpdate(reader->digest, bytes.data, bytes.size));
    if ((uint64_t)reader->size <= spec->kept_bytes) {
        buffer_append(&reader->kept, bytes.data, bytes.size);
        return !reader->kept.failed;
    }
    AUTO_BUFFER struct buffer earlier = buffer_take(&reader->kept);
    return !spec->spill || ((earlier.size == 0 || spec->spill(reader->context, buffer_slice(&earlier))) &&
                            spec->spill(reader->context, bytes));
}

static void on_answer(void *context, const struct file_answer *answer)
{
    struct file_reader *reader = context;
    struct file_reading reading = {.number = reader->size > reader->spec.most ? EFBIG : answer->number,
                                   .size = reader->size};
    struct slice metadata = answer->bytes;
    if (!file_take_metadata(&metadata, &reading.metadata) && !reading.number)
        reading.number = EPROTO;
    if (reader->size > 0)
        reading.metadata.size = MAX(reading.metadata.size, reader->spec.offset + reader->size);
    if ((uint64_t)reader->size <= reader->spec.kept_bytes)
        reading.bytes = buffer_slice(&reader->kept);
    if (reader->digest) {
        unsigned char digest[SHA256_SIZE];
        alloc_require(EVP_DigestFinal_ex(reader->digest, digest, NULL));
        hex_format(digest, sizeof digest, reading.sha256);
    }
    reader->done(reader->context, &reading);
}

static void release(void *context)
{
    struct file_reader *reader = context;
    buffer_release(&reader->kept);
    EVP_MD_CTX_free(reader->digest);
    free(reader);
}

void sandbox_read_file(struct sandbox *sandbox, const struct file_reading_spec *spec, file_read_fn *done,
                       void *context)
{
    struct file_reader *reader = NEW(struct file_reader);
    *reader = (struct file_reader){.spec = *spec, .done = done, .context = context};
    if (spec->wants_digest) {
        reader->digest = alloc_checked(EVP_MD_CTX_new());
        alloc_require(EVP_DigestInit_ex(reader->digest, EVP_sha256(), NULL));
    }
    const struct file_request request = {
        .arguments =
            FILE_ARGUMENTS(FILE_READ, spec->path, FILE_NUMBER(spec->offset), FILE_NUMBER(spec->length),
                           FILE_NUMBER(spec->most), FILE_FLAG(spec->refuses_link)),
        .must_finish = spec->must_finish,
        .moved_bytes = spec->most,
        .max_answer = sizeof(struct file_metadata),
        .overflow = take_bytes,
        .release = release,
    };
    sandbox_file_request(sandbox, &request, on_answer, reader);
}
