#include "client/cli/batch/printer.h"

#include "common/alloc/alloc.h"
#include "common/base/temp_file.h"

#include <fcntl.h>

void printer_init(struct printer *printer, FILE *out, bool ordered, size_t max_held_bytes)
{
    *printer =
        (struct printer){.out = out, .ordered = ordered, .max_held_bytes = max_held_bytes, .spill_fd = -1};
    TAILQ_INIT(&printer->slots);
}

static void drop(struct printer *printer, struct output_slot *slot)
{
    TAILQ_REMOVE(&printer->slots, slot, in_order);
    printer->slot_count--;
    if (slot->text)
        printer->held_bytes -= slot->size;
    free(slot->text);
    free(slot);
}

void printer_release(struct printer *printer)
{
    for (struct output_slot *slot = TAILQ_FIRST(&printer->slots), *next; slot; slot = next) {
        next = TAILQ_NEXT(slot, in_order);
        drop(printer, slot);
    }
    close_at(&printer->spill_fd);
}

struct output_slot *printer_reserve(struct printer *printer, uint64_t line)
{
    struct output_slot *slot = NEW(struct output_slot);
    slot->line = line;
    TAILQ_INSERT_TAIL(&printer->slots, slot, in_order);
    printer->slot_count++;
    return slot;
}

static int print_line(struct printer *printer, struct slice text, struct error *error)
{
    if (fwrite(text.data, 1, text.size, printer->out) < text.size || putc('\n', printer->out) == EOF)
        return error_errno(error, "cannot write the results");
    return 0;
}

static int spill(struct printer *printer, struct output_slot *slot, struct slice text, struct error *error)
{
    if (printer->spill_fd < 0 && (printer->spill_fd = temp_file_open(error)) < 0)
        return error_wrap(error, "for results that wait their turn");
    errno = ENOSPC; /* what a short write means */
    if (pwrite(printer->spill_fd, text.data, text.size, printer->spill_size) != (ssize_t)text.size)
        return error_errno(error, "cannot write to the temporary file for results that wait their turn");
    slot->offset = printer->spill_size;
    printer->spill_size += (off_t)text.size;
    return 0;
}

static int hold(struct printer *printer, struct output_slot *slot, struct slice text, struct error *error)
{
    if (printer->held_bytes + text.size <= printer->max_held_bytes) {
        slot->text = alloc_copy(text.data, text.size);
        printer->held_bytes += text.size;
    } else if (spill(printer, slot, text, error) < 0) {
        return -error->number;
    }
    slot->size = text.size;
    slot->filled = true;
    return 0;
}

static int print_held(struct printer *printer, const struct output_slot *slot, struct error *error)
{
    if (slot->text)
        return print_line(printer, (struct slice){slot->text, slot->size}, error);
    AUTO_FREE char *text = alloc_zeroed(slot->size, 1);
    if (pread(printer->spill_fd, text, slot->size, slot->offset) != (ssize_t)slot->size)
        return error_errno(error, "cannot read a result back from its temporary file");
    /* This frees the disk space, if the file system can. */
    fallocate(printer->spill_fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, slot->offset, (off_t)slot->size);
    return print_line(printer, (struct slice){text, slot->size}, error);
}

static int print_from_front(struct printer *printer, bool past_gaps, struct error *error)
{
    int status = 0;
    for (struct output_slot *slot = TAILQ_FIRST(&printer->slots), *next;
         status == 0 && slot && (slot->filled || past_gaps); slot = next) {
        next = TAILQ_NEXT(slot, in_order);
        status = slot->filled ? print_held(printer, slot, error) : 0;
        drop(printer, slot);
    }
    if (printer->slot_count == 0)
        printer->spill_size = 0;
    return status;
}

int printer_fill(struct printer *printer, struct output_slot *slot, struct slice text, struct error *error)
{
    if (printer->ordered && slot != TAILQ_FIRST(&printer->slots))
        return hold(printer, slot, text, error);
    drop(printer, slot);
    int status = print_line(printer, text, error);
    return status < 0 ? status : print_from_front(printer, false, error);
}

int printer_abandon(struct printer *printer, struct error *error)
{
    return print_from_front(printer, true, error);
}
