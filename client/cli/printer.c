#include "client/cli/printer.h"

#include "common/alloc/alloc.h"
#include "common/base/temp_file.h"

#include <fcntl.h>

void printer_init(struct printer *printer, FILE *out, bool ordered, size_t max_held_bytes)
{
    *printer =
        (struct printer){.out = out, .ordered = ordered, .max_held_bytes = max_held_bytes, .spill_fd = -1};
    TAILQ_INIT(&printer->places);
}

static void drop(struct printer *printer, struct place *place)
{
    TAILQ_REMOVE(&printer->places, place, in_order);
    printer->place_count--;
    if (place->text)
        printer->held_bytes -= place->size;
    free(place->text);
    free(place);
}

void printer_release(struct printer *printer)
{
    for (struct place *place = TAILQ_FIRST(&printer->places), *next; place; place = next) {
        next = TAILQ_NEXT(place, in_order);
        drop(printer, place);
    }
    close_at(&printer->spill_fd);
}

struct place *printer_reserve(struct printer *printer, uint64_t line)
{
    struct place *place = NEW(struct place);
    place->line = line;
    TAILQ_INSERT_TAIL(&printer->places, place, in_order);
    printer->place_count++;
    return place;
}

static int print_line(struct printer *printer, struct slice text, struct error *error)
{
    if (fwrite(text.data, 1, text.size, printer->out) < text.size || putc('\n', printer->out) == EOF)
        return error_errno(error, "cannot write the results");
    return 0;
}

static int spill(struct printer *printer, struct place *place, struct slice text, struct error *error)
{
    if (printer->spill_fd < 0 && (printer->spill_fd = temp_file_open(error)) < 0)
        return error_wrap(error, "for results that wait their turn");
    errno = ENOSPC; /* what a short write means */
    if (pwrite(printer->spill_fd, text.data, text.size, printer->spill_size) != (ssize_t)text.size)
        return error_errno(error, "cannot write to the temporary file for results that wait their turn");
    place->offset = printer->spill_size;
    printer->spill_size += (off_t)text.size;
    return 0;
}

static int hold(struct printer *printer, struct place *place, struct slice text, struct error *error)
{
    if (printer->held_bytes + text.size <= printer->max_held_bytes) {
        place->text = alloc_copy(text.data, text.size);
        printer->held_bytes += text.size;
    } else if (spill(printer, place, text, error) < 0) {
        return -error->number;
    }
    place->size = text.size;
    place->filled = true;
    return 0;
}

static int print_held(struct printer *printer, const struct place *place, struct error *error)
{
    if (place->text)
        return print_line(printer, (struct slice){place->text, place->size}, error);
    AUTO_FREE char *text = alloc_zeroed(place->size, 1);
    if (pread(printer->spill_fd, text, place->size, place->offset) != (ssize_t)place->size)
        return error_errno(error, "cannot read a result back from its temporary file");
    /* Gives the disk back, where the file system can. */
    fallocate(printer->spill_fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, place->offset,
              (off_t)place->size);
    return print_line(printer, (struct slice){text, place->size}, error);
}

static int print_from_front(struct printer *printer, bool past_gaps, struct error *error)
{
    int status = 0;
    for (struct place *place = TAILQ_FIRST(&printer->places), *next;
         status == 0 && place && (place->filled || past_gaps); place = next) {
        next = TAILQ_NEXT(place, in_order);
        status = place->filled ? print_held(printer, place, error) : 0;
        drop(printer, place);
    }
    if (printer->place_count == 0)
        printer->spill_size = 0;
    return status;
}

int printer_fill(struct printer *printer, struct place *place, struct slice text, struct error *error)
{
    if (printer->ordered && place != TAILQ_FIRST(&printer->places))
        return hold(printer, place, text, error);
    drop(printer, place);
    int status = print_line(printer, text, error);
    return status < 0 ? status : print_from_front(printer, false, error);
}

int printer_abandon(struct printer *printer, struct error *error)
{
    return print_from_front(printer, true, error);
}
