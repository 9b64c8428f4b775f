/* What an engine sends on an attach: an HTTP head, and then its streams in chunks. */
#include "tests/fuzz/fuzz.h"
#include "worker/runtime/engine/api/attach_stream.h"

static struct demux split(struct slice input, size_t step)
{
    struct demux demux = {0};
    while (input.size > 0)
        demux_feed(&demux, take_bytes(&input, step));
    return demux;
}

void fuzz_one(struct slice input)
{
    AUTO_BUFFER struct buffer answer = {0};
    buffer_append(&answer, input.data, input.size);
    struct error refusal = {0};
    ssize_t head_size = attach_read_head(&answer, &refusal);
    REQUIRE(head_size < 0 ? refusal.number != 0 : (size_t)head_size <= input.size);
    take_bytes(&input, (size_t)MAX(head_size, 0));

    struct demux whole = split(input, input.size), in_steps = split(input, odd_step(input));
    REQUIRE(same_bytes(&whole.out, &in_steps.out) && whole.out.size <= input.size);
    REQUIRE(whole.left == in_steps.left && strlen(in_steps.err) <= DEMUX_MAX_ERR);
    buffer_release(&whole.out);
    buffer_release(&in_steps.out);
}
