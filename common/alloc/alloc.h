/*
 * Allocation for the programs. Running out of memory ends the process, and the cluster takes over its work as
 * after any crash. libsandq must never exit, so nothing that it links uses these functions.
 */
#pragma once

#include "common/base/error.h"
#include "common/base/slice.h"

#include <stdbool.h>
#include <stddef.h>

#define NEVER_NULL __attribute__((returns_nonnull))

/* Ends the process if another allocator's result is NULL, and otherwise returns it. */
void *alloc_checked(void *pointer) NEVER_NULL;

/* Ends the process if a call has failed that can fail only for lack of memory. */
void alloc_require(bool succeeded);

void *alloc_zeroed(size_t count, size_t size) NEVER_NULL;
char *alloc_string(const char *text) NEVER_NULL;
char *alloc_printf(const char *format, ...) PRINTF_LIKE(1, 2) NEVER_NULL;

/* A copy with a NUL after it. */
char *alloc_copy(const void *data, size_t size) NEVER_NULL;

/* As alloc_copy(). The copy is absent if `bytes` is. */
struct slice alloc_slice(struct slice bytes);

#define NEW(type) ((type *)alloc_zeroed(1, sizeof(type)))
