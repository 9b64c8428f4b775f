/* The `cases` of a result, cut to fit. */
#pragma once

#include "common/protocol/result.h"

/*
 * Sets `cases` in `object`, within `room` bytes where that holds the verdicts, which are always kept. Returns
 * the bytes used, or 0 if memory ran out.
 */
size_t result_put_cases(const struct job *job, const struct result *result, size_t room, json_t *object);

/* Frees the cases' output that no record of that size could show. */
void result_shed_cases(struct result *result, size_t record_bytes);
