/*
 * Prints one line for each job, as results come or in the order of the input. Results that wait for an
 * earlier one go to a temporary file once they outgrow their share of memory.
 */
#pragma once

#include "common/base/buffer.h"

#include <stdint.h>
#include <stdio.h>
#include <sys/queue.h>

/* A job's position in the output. */
struct output_slot {
    uint64_t line; /* of the input */
    TAILQ_ENTRY(output_slot) in_order;
    bool filled;
    char *text; /* NULL if the text is in the temporary file, at `offset` */
    size_t size;
    off_t offset;
};

struct printer {
    FILE *out;
    bool ordered;
    size_t max_held_bytes;
    TAILQ_HEAD(, output_slot) slots; /* not printed yet */
    size_t slot_count;
    size_t held_bytes;
    int spill_fd;
    off_t spill_size;
};

void printer_init(struct printer *printer, FILE *out, bool ordered, size_t max_held_bytes);
void printer_release(struct printer *printer);

struct output_slot *printer_reserve(struct printer *printer, uint64_t line);

/* The caller must not use the slot afterwards. */
int printer_fill(struct printer *printer, struct output_slot *slot, struct slice text, struct error *error);

/* Gives up on the results that are missing, and prints those that waited for them. */
int printer_abandon(struct printer *printer, struct error *error);
