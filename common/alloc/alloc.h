/*
 * Allocation for the programs: out of memory ends the process, and the cluster takes over its work as after
 * any crash. libsandq must never exit, so nothing that it links uses these.
 */
#pragma once

#include "common/base/error.h"
#include "common/base/slice.h"

#include <stdbool.h>
#include <stddef.h>

#define NEVER_NULL __attribute__((returns_nonnull))

/* Returns `pointer`, which came from some other allocator, unless it is NULL. */
void *alloc_checked(void *pointer) NEVER_NULL;

/* For a call that can fail only for want of memory. */
void alloc_require(bool succeeded);

void *alloc_zeroed(size_t count, size_t size) NEVER_NULL;
char *alloc_string(const char *text) NEVER_NULL;
char *alloc_printf(const char *format, ...) PRINTF_LIKE(1, 2) NEVER_NULL;

/* A copy with a NUL after it. */
char *alloc_copy(const void *data, size_t size) NEVER_NULL;

/* Likewise, and absent if `bytes` is. */
struct slice alloc_slice(struct slice bytes);

#define NEW(type) ((type *)alloc_zeroed(1, sizeof(type)))
