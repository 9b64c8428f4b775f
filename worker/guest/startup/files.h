/* The files that are written beside a job's code, and that its interpreter reads first. */
#pragma once

#include "common/base/slice.h"
#include "worker/guest/channel/messages.h"

extern const char python_module[], bash_startup[];
extern const size_t python_module_size, bash_startup_size;

static const struct startup_file {
    enum subprocess_flag flag; /* of the subprocesses that get it */
    const char *name, *bytes;
    const size_t *size;
} startup_files[] = {
    {SUBPROCESS_STARTS_PYTHON, "sitecustomize.abi3.so", python_module, &python_module_size},
    {SUBPROCESS_STARTS_BASH, "startup.sh", bash_startup, &bash_startup_size},
};

static inline struct slice startup_file_bytes(const struct startup_file *file)
{
    return (struct slice){file->bytes, *file->size};
}
