#include "worker/frontend/stdio/backlog.h"

#include "common/alloc/alloc.h"

static size_t weight_of(const struct line *line)
{
    return sizeof *line + line->text.size;
}

struct source line_source(const struct line *line)
{
    return (struct source){.topic = "stdio", .offset = line->index, .timestamp = line->read_at_ms};
}

void line_destroy(struct line *line)
{
    buffer_release(&line->tag);
    free((char *)line->text.data);
    free(line);
}

void backlog_init(struct backlog *backlog)
{
    TAILQ_INIT(&backlog->waiting);
    TAILQ_INIT(&backlog->cancelled);
    backlog->bytes = 0;
}

void backlog_clear(struct backlog *backlog)
{
    for (struct line *line; (line = backlog_take(backlog, true));)
        line_destroy(line);
}

void backlog_add(struct backlog *backlog, const struct line *line)
{
    struct line *copy = NEW(struct line);
    *copy =
        (struct line){.index = line->index, .read_at_ms = line->read_at_ms, .text = alloc_slice(line->text)};
    TAILQ_INSERT_TAIL(&backlog->waiting, copy, link);
    backlog->bytes += weight_of(copy);
}

/* NULL for a line that is no good job, which keeps its refusal. */
static const char *tag_of(struct line *line, line_parse_fn *parse, void *context)
{
    if (!TAKE_AND_LEAVE(line->is_tagged, true)) {
        AUTO_JOB struct job job;
        AUTO_PROBLEM struct problem ignored = {0};
        if (parse(context, line, &job, &ignored))
            cancel_append_tag(&line->tag, &job);
        alloc_require(!line->tag.failed);
    }
    return line->tag.data;
}

int64_t backlog_cancel(struct backlog *backlog, const struct cancel *cancel, line_parse_fn *parse,
                       void *context)
{
    int64_t found = 0;
    for (struct line *line = TAILQ_FIRST(&backlog->waiting), *next; line; line = next) {
        next = TAILQ_NEXT(line, link);
        struct source source = line_source(line);
        line->is_cancelled = cancel_matches(cancel, tag_of(line, parse, context), &source);
        if (line->is_cancelled) {
            TAILQ_REMOVE(&backlog->waiting, line, link);
            TAILQ_INSERT_TAIL(&backlog->cancelled, line, link);
            found++;
        }
    }
    return found;
}

struct line *backlog_take(struct backlog *backlog, bool any)
{
    struct line_list *list =
        any && TAILQ_EMPTY(&backlog->cancelled) ? &backlog->waiting : &backlog->cancelled;
    struct line *line = TAILQ_FIRST(list);
    if (line) {
        TAILQ_REMOVE(list, line, link);
        backlog->bytes -= weight_of(line);
    }
    return line;
}
