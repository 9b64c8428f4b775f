/* The input of `sandq submit`: it gives the same jobs however its bytes arrive, each within the bound. */
#include "client/cli/batch/splitter.h"
#include "common/base/decoder.h"
#include "tests/fuzz/fuzz.h"

enum {
    MAX_JOB_BYTES = 200,
    MAX_LOG_BYTES = 1 << 16, /* a little gzip can hold a great many jobs */
};

static void note(struct buffer *log, const struct piece *piece)
{
    REQUIRE(piece->text.size <= MAX_JOB_BYTES + 1 && piece->line >= 1);
    buffer_printf(log, "\n%llu %s:", (unsigned long long)piece->line, piece->fault ? piece->fault : "");
    buffer_append(log, buffer_slice(&piece->text).data, piece->text.size);
}

/* Returns false if it stopped before the end of the input. */
static bool split(struct slice input, size_t step, struct buffer *log)
{
    CLEANUP(decoder_release) struct decoder decoder = {0};
    CLEANUP(splitter_release) struct splitter splitter = {.max_size = MAX_JOB_BYTES};
    const struct piece *piece;
    struct slice text;
    struct error error;
    for (int found; (found = decoder_next(&decoder, &text, &error)) != DECODED_END;) {
        if (found < 0 || log->size > MAX_LOG_BYTES)
            return false;
        if (found == DECODED_NEEDS_INPUT)
            decoder_feed(&decoder, take_bytes(&input, step));
        while (found == DECODED_TEXT && (piece = splitter_feed(&splitter, &text)))
            note(log, piece);
    }
    while ((piece = splitter_finish(&splitter)))
        note(log, piece);
    return true;
}

void fuzz_one(struct slice input)
{
    AUTO_BUFFER struct buffer whole = {0}, in_steps = {0};
    if (split(input, input.size, &whole) && split(input, odd_step(input), &in_steps))
        REQUIRE(same_bytes(&whole, &in_steps));
}
