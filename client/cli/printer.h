/*
 * Prints one line for each job, as results come or in the order of the input. Results that wait for an
 * earlier one go to a temporary file once they outgrow their share of memory.
 */
#pragma once

#include "common/base/buffer.h"

#include <stdint.h>
#include <stdio.h>
#include <sys/queue.h>

/* A job's place in the output. */
struct place {
    uint64_t line; /* of the input */
    TAILQ_ENTRY(place) in_order;
    bool filled;
    char *text; /* NULL where the text is in the file, at `offset` */
    size_t size;
    off_t offset;
};

struct printer {
    FILE *out;
    bool ordered;
    size_t max_held_bytes;
    TAILQ_HEAD(, place) places; /* not printed yet */
    size_t place_count;
    size_t held_bytes;
    int spill_fd;
    off_t spill_size;
};

void printer_init(struct printer *printer, FILE *out, bool ordered, size_t max_held_bytes);
void printer_release(struct printer *printer);

struct place *printer_reserve(struct printer *printer, uint64_t line);

/* The place is gone afterwards. */
int printer_fill(struct printer *printer, struct place *place, struct slice text, struct error *error);

/* Gives up on the results that are missing, and prints those that waited for them. */
int printer_abandon(struct printer *printer, struct error *error);
