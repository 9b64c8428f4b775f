/* Gathers the files that a SUBPROCESS_COLLECT sends, within a collect_spec's bounds. */
#pragma once

#include "worker/sandbox/sandbox.h"

struct collection;

struct collection *collection_new(const struct collect_spec *spec);
void collection_destroy(struct collection *collection);

/* Takes the next of the subprocess's standard output. False if it is nonsense. */
bool collection_feed(struct collection *collection, struct slice bytes);

/* Whether more than `max_files` came. The rest is ignored. */
bool collection_overflowed(const struct collection *collection);

/* The files that came whole, sorted by path. */
const struct collected_file *collection_finish(struct collection *collection, size_t *count);
