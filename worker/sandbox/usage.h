/*
 * What a whole sandbox uses, with its background processes and its files. The runtime measures that where the
 * cgroups are the worker's own. Elsewhere the agent reports it.
 */
#pragma once

#include "worker/sandbox/state.h"

/* A subprocess is about to be queued. It adds to `start` what the agent has to know. */
void usage_note_start(struct sandbox *sandbox, struct subprocess_start *start);

/* Sees each frame of a subprocess before its owner does. The sandbox may be lost afterwards. */
void usage_note_frame(struct sandbox *sandbox, const struct frame *frame);

/* False for an invalid FRAME_USAGE. */
bool usage_take_report(struct sandbox *sandbox, const struct frame *frame);

/* The memory that the sandbox takes outside its cgroup. */
int64_t usage_agent_bytes(const struct sandbox *sandbox);

/* Reads the sandbox's cgroup, unless nothing has run since the last reading. */
void usage_measure_memory(struct sandbox *sandbox);

/* All the memory that ending the sandbox would free, as of the last reading or report. */
int64_t usage_memory_bytes(const struct sandbox *sandbox);

/* Whether the subprocess may have failed only because the worker had no memory left for it. */
bool usage_explains_failure(const struct sandbox *sandbox, const struct subprocess_end *end);
