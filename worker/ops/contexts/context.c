#include "worker/ops/contexts/context.h"

#include "common/alloc/alloc.h"
#include "worker/services/languages/catalog/invocation.h"

struct ended_context {
    json_t *name;
    const struct language *language;
};

struct contexts {
    struct context *items[MAX_CONTEXTS];
    unsigned starts;
    struct ended_context ended[MAX_ENDED_CONTEXTS]; /* newest first, each name once */
};

/* The entry of that name, else the first free one, else the oldest. */
static struct ended_context *ended_slot_of(struct contexts *contexts, const json_t *name)
{
    struct ended_context *slot = contexts->ended;
    while (slot < contexts->ended + MAX_ENDED_CONTEXTS - 1 && slot->name && !json_equal(slot->name, name))
        slot++;
    return slot;
}

static void remember_language(struct contexts *contexts, const struct context *context)
{
    struct ended_context *slot = ended_slot_of(contexts, context->name);
    json_decref(slot->name);
    memmove(contexts->ended + 1, contexts->ended, (size_t)(slot - contexts->ended) * sizeof *slot);
    contexts->ended[0] = (struct ended_context){json_incref(context->name), context->language};
}

static void context_free(struct context *context)
{
    process_release(context->process);
    json_decref(context->name);
    free(context);
}

static void release_all(void *part)
{
    struct contexts *contexts = part;
    for (size_t i = 0; i < MAX_CONTEXTS; i++)
        if (contexts->items[i])
            context_free(contexts->items[i]);
    for (size_t i = 0; i < MAX_ENDED_CONTEXTS; i++)
        json_decref(contexts->ended[i].name);
}

static const struct part_kind contexts_kind = {sizeof(struct contexts), release_all};

/* The slot of the context of that name, else a free slot, else NULL. */
static struct context **slot_of(struct contexts *contexts, const json_t *name)
{
    struct context **free_slot = NULL;
    for (struct context **slot = contexts->items; slot < contexts->items + MAX_CONTEXTS; slot++) {
        if (!*slot)
            free_slot = slot;
        else if (json_equal((*slot)->name, name))
            return slot;
    }
    return free_slot;
}

void context_destroy(struct context *context)
{
    struct contexts *contexts = parts_get(&context->session->parts, &contexts_kind);
    if (context->cell_count > 0)
        remember_language(contexts, context);
    *slot_of(contexts, context->name) = NULL;
    context_free(context);
}

static void check_against(struct task *task, struct contexts *contexts, const json_t *name)
{
    struct context *const *slot = slot_of(contexts, name);
    const struct ended_context *ended = ended_slot_of(contexts, name);
    if (!slot) {
        task_add_detail(task, "limit", json_integer(MAX_CONTEXTS));
        task_fail(task, PROBLEM_LIMIT_EXCEEDED, "context",
                  "a session has at most %d contexts; end one with a cell that makes its interpreter exit",
                  MAX_CONTEXTS);
    } else if (!job_field(&task->job, "language")) {
        if (*slot)
            task->language = (*slot)->language;
        else if (json_equal(ended->name, name))
            task->language = ended->language;
    } else if (*slot && (*slot)->process && (*slot)->language != task->language) {
        task_fail(task, PROBLEM_SESSION_CONFLICT, "context",
                  "that context's language is %s; give the one for %s another name", (*slot)->language->name,
                  task->language->name);
    }
}

enum step_result step_check_context(struct task *task)
{
    const json_t *name = job_field(&task->job, "context");
    struct session *session = name && !task->assignment.opens_session ? task_find_session(task) : NULL;
    if (session)
        check_against(task, parts_get(&session->parts, &contexts_kind), name);
    if (name && !task_has_problem(task) && !task->language->interpreter.run)
        task_fail(task, PROBLEM_INVALID_JOB, "context",
                  "%s has no interpreter that keeps its state, as python, javascript and bash have; leave "
                  "out context",
                  task->language->name);
    return STEP_DONE;
}

struct context *context_of(struct task *task)
{
    json_t *name = job_field(&task->job, "context");
    struct context **slot = slot_of(parts_get(&task->session->parts, &contexts_kind), name);
    if (!*slot) {
        *slot = NEW(struct context);
        **slot = (struct context){.session = task->session, .name = json_incref(name)};
    }
    /* A context whose interpreter has died may start again in another language. */
    if (!(*slot)->process)
        (*slot)->language = task->language;
    return *slot;
}

void context_start(struct context *context, const struct task *task, const struct process_hooks *hooks)
{
    const struct interpreter *interpreter = &context->language->interpreter;
    const struct sandbox_options *options = &task->allocation->options;
    struct contexts *contexts = parts_get(&context->session->parts, &contexts_kind);
    AUTO_FREE char *file = alloc_printf("%u-%s", ++contexts->starts, interpreter->driver_name);
    AUTO_INVOCATION struct invocation invocation = invocation_make(&(struct invocation_request){
        .language = context->language,
        .words = interpreter->run,
        .file = file,
        .image = options->image,
        .image_env = sandbox_image_env(task->sandbox),
        .limits = &task->limits,
        .variables = options->env,
    });
    const struct process_spec spec = {
        .argv = string_list_items(&invocation.argv),
        .env = string_list_items(&invocation.env),
        .code_name = file,
        .code = buffer_slice(&interpreter->driver),
        .has_control = true,
    };
    context->known_path_size = strlen(sandbox_path_prefix(task->sandbox));
    context->process = process_start(task->sandbox, &spec, hooks, context);
}
