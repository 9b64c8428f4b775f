#include "worker/ops/processes/table.h"

#include "common/alloc/alloc.h"
#include "common/json/text.h"

#include <inttypes.h>

enum {
    MAX_RUNNING = 64,
    MAX_ENDED = 64,
    SESSION_OUTPUT_BYTES = 16 << 20,
};

static void release_table(void *part)
{
    struct process_table *table = part;
    process_waiters_dismiss(&table->waiters, table->session->end);
    for (struct process_entry *entry = TAILQ_FIRST(&table->entries), *next; entry; entry = next) {
        next = TAILQ_NEXT(entry, link);
        process_entry_destroy(entry);
    }
}

static const struct part_kind table_kind = {sizeof(struct process_table), release_table};

static struct process_entry *find_named(const struct process_table *table, const json_t *name)
{
    struct process_entry *entry = table ? TAILQ_FIRST(&table->entries) : NULL;
    while (entry && !json_equal(entry->name, name))
        entry = TAILQ_NEXT(entry, link);
    return entry;
}

struct process_entry *process_table_find(struct task *task)
{
    const struct session *session = task_find_session(task);
    if (!session)
        return NULL;
    struct process_entry *entry =
        find_named(parts_find(&session->parts, &table_kind), job_field(&task->job, "process"));
    if (entry && !entry->starter)
        return entry;
    problem_set(&task->result.problem, PROBLEM_NOT_FOUND, "process", "the session has no such process");
    return NULL;
}

static json_t *new_name(struct process_table *table)
{
    for (;;) {
        json_t *name = alloc_checked(json_sprintf("p%" PRIu64, ++table->last_number));
        if (!find_named(table, name))
            return name;
        json_decref(name);
    }
}

/* Forgets what has ended and is in the way. */
static bool make_room_for_entry(struct process_table *table, const json_t *name, struct problem *problem)
{
    size_t running = 0, ended = 0;
    struct process_entry *entry, *namesake = name ? find_named(table, name) : NULL;
    TAILQ_FOREACH (entry, &table->entries, link)
        ++*(entry->process ? &running : &ended);
    if (namesake && namesake->process)
        return problem_set(problem, PROBLEM_ALREADY_EXISTS, "process", "a process of that name is running");
    if (running == MAX_RUNNING)
        return problem_set(problem, PROBLEM_LIMIT_EXCEEDED, NULL, "a session can have %d processes running",
                           MAX_RUNNING);
    ended -= namesake != NULL;
    for (struct process_entry *next = TAILQ_FIRST(&table->entries); (entry = next);) {
        next = TAILQ_NEXT(entry, link);
        bool is_surplus = entry != namesake && !entry->process && ended > MAX_ENDED;
        ended -= is_surplus;
        if (is_surplus || entry == namesake)
            process_entry_destroy(entry);
    }
    return true;
}

bool process_table_start(struct task *task, struct process_spec spec)
{
    struct process_table *table = parts_get(&task->session->parts, &table_kind);
    if (!table->session)
        TAILQ_INIT(&table->entries);
    table->session = task->session;
    const json_t *name = job_field(&task->job, "process");
    if (!make_room_for_entry(table, name, &task->result.problem))
        return false;

    AUTO_JSON json_t *chosen = name ? json_from_bytes(json_slice(name)) : new_name(table);
    process_entry_start(table, task, chosen, spec);
    return true;
}

/* The longest streams give way first, so that a flood does not push out another process's few lines. */
void process_table_bound_output(struct process_table *table)
{
    for (;;) {
        size_t total = 0;
        struct scrollback *longest = NULL;
        struct process_entry *entry;
        TAILQ_FOREACH (entry, &table->entries, link) {
            for (size_t i = 0; i < LENGTH_OF(entry->output) && !entry->abandonment; i++) {
                total += scrollback_size(&entry->output[i]);
                if (!longest || scrollback_size(&entry->output[i]) > scrollback_size(longest))
                    longest = &entry->output[i];
            }
        }
        if (total <= SESSION_OUTPUT_BYTES)
            return;
        scrollback_keep(longest, scrollback_size(longest) / 2);
    }
}

size_t process_table_pending_input(const struct process_table *table)
{
    size_t total = 0;
    const struct process_entry *entry;
    TAILQ_FOREACH (entry, &table->entries, link)
        total += entry->process ? process_pending_input(entry->process) : 0;
    return total;
}

json_t *process_table_describe(const struct session *session)
{
    json_t *list = alloc_checked(json_array());
    const struct process_table *table = parts_find(&session->parts, &table_kind);
    for (const struct process_entry *entry = table ? TAILQ_FIRST(&table->entries) : NULL;
         entry && !entry->starter; entry = TAILQ_NEXT(entry, link))
        json_array_append_new(list, process_entry_describe(entry));
    return list;
}
