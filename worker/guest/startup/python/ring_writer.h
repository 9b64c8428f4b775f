/* The job's end of the output ring (worker/guest/channel/output_ring.h). The caller holds the GIL. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Takes the ring's descriptor, if the process has one. */
void ring_writer_open(void);

/* False if the caller must write these bytes to descriptor 1 instead. Other threads may run meanwhile. */
bool ring_writer_append(const char *bytes, size_t size);

/* Call it after each direct write, with the number of bytes written. */
void ring_writer_count_direct(size_t size);

void ring_writer_flush(void);

/* From now on nothing is appended. */
void ring_writer_close(void);
