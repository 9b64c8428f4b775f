#include "worker/images/command.h"

#include "common/base/cleanup.h"

int image_command(UNUSED const struct settings *settings, UNUSED const char *const *words,
                  UNUSED size_t count)
{
    fputs("sandq-worker: the only image is host\n", stderr);
    return EXIT_FAILURE;
}
