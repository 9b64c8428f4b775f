#include "dispatcher/fetch/decompression.h"

#include "common/alloc/alloc.h"

#include <dlfcn.h>
#include <sys/param.h>
#include <threads.h>
#include <zlib.h>

enum {
    FETCH_BYTES = 4 << 20,
    LEAST_MAX_BATCH_BYTES = 64 << 20,
    FETCH_API_KEY = 1,
};

/* Both libzstd and liblz4 return this for a failure with no particular cause. */
#define GENERIC_FAILURE ((size_t)-1)

#define EXPORTED __attribute__((visibility("default")))

EXPORTED size_t ZSTD_decompress(void *output, size_t capacity, const void *input, size_t size);
EXPORTED size_t LZ4F_decompress(void *state, void *output, size_t *output_size, const void *input,
                                size_t *input_size, const void *options);

static typeof(ZSTD_decompress) *real_zstd;
static typeof(LZ4F_decompress) *real_lz4;
static typeof(inflate) *real_inflate;

struct decompression_bounds {
    size_t fetch_bytes, batch_bytes;
};

/* Each of librdkafka's broker threads parses one response at a time. */
static thread_local struct fetch_response {
    const struct decompression_bounds *bounds; /* NULL unless the response is to a fetch */
    size_t earlier_bytes;                      /* of the batches before the current one */
    const void *batch;
    size_t batch_bytes;
    const void *lz4_next_input;
} response;

__attribute__((constructor)) static void find_real_functions(void)
{
    *(void **)&real_zstd = dlsym(RTLD_NEXT, "ZSTD_decompress");
    *(void **)&real_lz4 = dlsym(RTLD_NEXT, "LZ4F_decompress");
    *(void **)&real_inflate = dlsym(RTLD_NEXT, "inflate");
}

/* After a failure librdkafka goes on to the next partition, which starts with nothing counted. */
static bool refuse(void)
{
    response = (struct fetch_response){.bounds = response.bounds};
    return false;
}

/* librdkafka may decompress one batch several times, to learn its size. */
static bool may_begin(const void *batch)
{
    if (batch != response.batch)
        response.earlier_bytes += response.batch_bytes;
    response.batch = batch;
    response.batch_bytes = 0;
    return response.earlier_bytes < response.bounds->fetch_bytes || refuse();
}

static bool may_reach(size_t batch_bytes)
{
    response.batch_bytes = batch_bytes;
    return batch_bytes <= response.bounds->batch_bytes || refuse();
}

size_t ZSTD_decompress(void *output, size_t capacity, const void *input, size_t size)
{
    if (!response.bounds)
        return real_zstd(output, capacity, input, size);
    if (!may_begin(input))
        return GENERIC_FAILURE;
    size_t room = MIN(capacity, response.bounds->batch_bytes);
    size_t made = real_zstd(output, room, input, size);
    /* An error is a huge number. If room was lacking, librdkafka comes back with a larger buffer. */
    bool may_come_back = made > room && room < response.bounds->batch_bytes;
    return may_come_back || may_reach(made) ? made : GENERIC_FAILURE;
}

size_t LZ4F_decompress(void *state, void *output, size_t *output_size, const void *input, size_t *input_size,
                       const void *options)
{
    /* liblz4 calls this itself, with no output, to read a frame's header. */
    if (!response.bounds || !output)
        return real_lz4(state, output, output_size, input, input_size, options);
    if (input != response.lz4_next_input && !may_begin(input))
        return GENERIC_FAILURE;
    *output_size = MIN(*output_size, response.bounds->batch_bytes - response.batch_bytes + 1);
    size_t outcome = real_lz4(state, output, output_size, input, input_size, options);
    response.lz4_next_input = (const char *)input + *input_size;
    return may_reach(response.batch_bytes + *output_size) ? outcome : GENERIC_FAILURE;
}

/* librdkafka first measures a batch through a small buffer, so the bound acts before memory is taken. */
EXPORTED int inflate(z_streamp strm, int flush)
{
    if (!response.bounds)
        return real_inflate(strm, flush);
    if (strm->total_in == 0 && !may_begin(strm->next_in))
        return Z_MEM_ERROR;
    int outcome = real_inflate(strm, flush);
    return may_reach(strm->total_out) ? outcome : Z_MEM_ERROR;
}

/* librdkafka calls this on the thread that then parses the response. */
static rd_kafka_resp_err_t on_response(UNUSED rd_kafka_t *kafka, UNUSED int socket, UNUSED const char *broker,
                                       UNUSED int32_t broker_id, int16_t api_key, UNUSED int16_t api_version,
                                       UNUSED int32_t correlation, UNUSED size_t size, UNUSED int64_t rtt,
                                       UNUSED rd_kafka_resp_err_t error, void *bounds)
{
    response = (struct fetch_response){.bounds = api_key == FETCH_API_KEY ? bounds : NULL};
    return RD_KAFKA_RESP_ERR_NO_ERROR;
}

static rd_kafka_resp_err_t on_new(rd_kafka_t *kafka, UNUSED const rd_kafka_conf_t *conf, void *bounds,
                                  UNUSED char *reason, UNUSED size_t reason_size)
{
    return rd_kafka_interceptor_add_on_response_received(kafka, "sandq", on_response, bounds);
}

size_t decompression_max_batch_bytes(const struct settings *settings)
{
    return (size_t)MAX(LEAST_MAX_BATCH_BYTES, 2 * settings->max_record_bytes);
}

int decompression_configure(rd_kafka_conf_t *conf, const struct settings *settings,
                            enum decompression_bound bound, struct error *error)
{
    /* A consumer's threads can outlive whoever opened it. A process has only one set of settings. */
    static struct decompression_bounds all[] = {
        [BOUND_EACH_BATCH] = {.fetch_bytes = SIZE_MAX}, [BOUND_EACH_FETCH] = {.fetch_bytes = FETCH_BYTES}};
    struct decompression_bounds *bounds = &all[bound];
    if (bounds->batch_bytes == 0)
        bounds->batch_bytes = decompression_max_batch_bytes(settings);
    alloc_require(!rd_kafka_conf_interceptor_add_on_new(conf, "sandq", on_new, bounds));

    /* librdkafka triples its buffer for zstd until the batch fits, and gives up past this size. */
    return kafka_conf_set_number(conf, "receive.message.max.bytes", 3 * (int64_t)bounds->batch_bytes, error);
}

bool decompression_has_failed(rd_kafka_resp_err_t error)
{
    return error == RD_KAFKA_RESP_ERR__BAD_COMPRESSION || error == RD_KAFKA_RESP_ERR__NOT_IMPLEMENTED ||
           error == RD_KAFKA_RESP_ERR__BAD_MSG;
}
