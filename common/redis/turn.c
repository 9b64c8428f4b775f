#include "common/redis/turn.h"

enum {
    FULL_BYTES = 1 << 20, /* Redis does nothing else meanwhile */
};

bool turn_add(struct turn *turn, const char *step, const struct command *arguments, store_decode_fn *decode,
              struct pending pending)
{
    command_add_text(&turn->arguments, step);
    command_add_all(&turn->arguments, arguments);
    turn->steps[turn->count].decode = decode;
    turn->steps[turn->count++].pending = pending;
    return turn->count == MAX_TURN_STEPS || turn->arguments.arguments.size >= FULL_BYTES;
}

void turn_decode(const struct pending *pending, const redisReply *answer)
{
    AUTO_FREE struct turn *turn = pending->context;
    command_release(&turn->arguments);
    for (size_t i = 0; i < turn->count; i++)
        turn->steps[i].decode(&turn->steps[i].pending, reply_at(answer, i));
}
