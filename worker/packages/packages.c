#include "worker/packages/packages.h"

#include "common/base/cleanup.h"

int packages_open(UNUSED const struct settings *settings, struct packages **packages,
                  UNUSED struct error *error)
{
    *packages = NULL;
    return 0;
}

void packages_close(UNUSED struct packages *packages)
{
}
