/*
 * A language is probed in its own image or, if that is absent, in the operator's --image. Languages that wait
 * for the same image share one probe run. No image is ever pulled for a probe.
 */
#include "worker/services/languages/probes.h"

#include "common/alloc/alloc.h"
#include "common/log/log.h"
#include "common/loop/loop.h"
#include "worker/sandbox/sandbox.h"
#include "worker/services/languages/catalog/invocation.h"

#include <ctype.h>
#include <sys/queue.h>

enum {
    RUN_TIMEOUT_MS = 30000,
    PROBE_TIMEOUT_MS = 10000,
    PROBE_OUTPUT_BYTES = 4096,
    PROBE_SHM_MIB = 1,
    MAX_VERSION_BYTES = 32,
    RETRY_AFTER_FAILURE_MS = 3000,
    RETRY_ABSENT_IMAGE_MS = 60000,
};

static const struct limits probe_limits = {{
    [LIMIT_TIMEOUT_MS] = PROBE_TIMEOUT_MS,
    [LIMIT_CPU_MS] = LIMIT_UNSET,
    [LIMIT_MEMORY_MIB] = 512,
    [LIMIT_CPUS] = 1000,
    [LIMIT_PIDS] = 128,
    [LIMIT_DISK_MIB] = 16,
    [LIMIT_OUTPUT_BYTES] = PROBE_OUTPUT_BYTES,
}};

static bool is_digit_at(struct slice text, size_t at)
{
    return at < text.size && isdigit((unsigned char)text.data[at]);
}

static struct slice number_at(struct slice text, size_t start)
{
    size_t end = start;
    while (is_digit_at(text, end) || (is_digit_at(text, end + 1) && text.data[end] == '.'))
        end++;
    return (struct slice){text.data + start, end - start};
}

/* Uses the first line that has a number, and there the first number with a dot, or else the first number. */
char *version_in(struct slice output)
{
    struct slice found = {0};
    for (size_t at = 0; at < output.size && !(found.data && output.data[at] == '\n'); at++) {
        if (!is_digit_at(output, at))
            continue;
        struct slice number = number_at(output, at);
        bool is_dotted = memchr(number.data, '.', number.size);
        if (is_dotted || !found.data)
            found = number;
        if (is_dotted)
            break;
        at += number.size - 1;
    }
    return found.data && found.size <= MAX_VERSION_BYTES ? alloc_copy(found.data, found.size) : NULL;
}

enum probe_phase {
    PHASE_UNASKED,
    PHASE_WAITING,
    PHASE_RUNNING,
    PHASE_TO_REPEAT,
    PHASE_SETTLED,
};

enum probe_outcome {
    PROBE_FOUND,
    PROBE_MISSING,
    PROBE_NO_IMAGE,
    PROBE_FAILED, /* this says nothing about the language */
};

/* How far the probing of one language has got. */
struct probe_target {
    struct probes *probes;
    const struct language *language;
    struct probe_result result;
    enum probe_phase phase;
    const char *own_image;     /* NULL if it has none that this runtime could use */
    bool tries_fallback;       /* its own image is absent */
    struct probe_target *next; /* in its probe run */
};

/* One sandbox of one image, which runs the probes of some languages and then ends. */
struct probe_run {
    LIST_ENTRY(probe_run) link;
    const char *image;
    struct sandbox *sandbox;
    struct trigger *deadline;
    struct probe_target *current;
    size_t probe; /* the index of the current language's next probe */
    char *version;
};

struct probes {
    struct event_base *base;
    struct runtime *runtime;
    const struct catalog *catalog;
    bool has_fallback;
    struct probe_target *targets;
    LIST_HEAD(, probe_run) runs;
    struct trigger *dispatch, *repeat;
};

static struct probe_target *target_of(const struct probes *probes, const struct language *language)
{
    return &probes->targets[language - probes->catalog->items];
}

static const char *image_to_probe(const struct probe_target *target)
{
    return target->own_image && !target->tries_fallback ? target->own_image
                                                        : runtime_default_image(target->probes->runtime);
}

static void enqueue(struct probe_target *target, bool tries_fallback)
{
    target->phase = PHASE_WAITING;
    target->tries_fallback = tries_fallback;
    trigger_soon(target->probes->dispatch);
}

static void repeat_after(struct probe_target *target, int64_t ms)
{
    target->phase = PHASE_TO_REPEAT;
    trigger_after_at_most(target->probes->repeat, ms);
}

/* An image below localhost/ has no registry, and can only be built. */
static bool can_be_pulled(const char *image)
{
    return !image || !text_starts_with(image, "localhost/");
}

static void record(struct probe_target *target, enum probe_outcome outcome, const char *version)
{
    bool is_found = outcome == PROBE_FOUND;
    bool lacks_image = outcome == PROBE_NO_IMAGE || (target->tries_fallback && !is_found);
    free(target->result.version);
    target->result = (struct probe_result){
        .is_known = true,
        /* What the fallback lacks may yet come with the language's own image. */
        .is_missing = lacks_image ? !can_be_pulled(target->own_image) : outcome == PROBE_MISSING,
        .image = is_found && target->tries_fallback ? NULL : target->own_image,
        .version = is_found && version ? alloc_string(version) : NULL,
    };
    target->phase = PHASE_SETTLED;
    if (outcome == PROBE_NO_IMAGE || target->tries_fallback)
        repeat_after(target, RETRY_ABSENT_IMAGE_MS);
}

/* Moves the run on to its next language. `reason` goes with PROBE_FAILED. */
static void end_language(struct probe_run *run, enum probe_outcome outcome, const char *reason)
{
    struct probe_target *target = run->current;
    AUTO_FREE char *version = TAKE_PTR(run->version);
    run->current = TAKE_PTR(target->next);
    run->probe = 0;
    if (outcome == PROBE_FAILED) {
        log_debug("cannot probe for %s: %s", target->language->name, reason);
        target->result.is_known = true;
        repeat_after(target, RETRY_AFTER_FAILURE_MS);
    } else if (outcome == PROBE_NO_IMAGE && probes_decide_image(target->probes, target->language) &&
               !target->tries_fallback) {
        enqueue(target, true);
    } else {
        record(target, outcome, version);
    }
}

static void run_destroy(struct probe_run *run)
{
    LIST_REMOVE(run, link);
    sandbox_destroy(run->sandbox);
    trigger_destroy(run->deadline);
    free(run->version);
    free(run);
}

static void on_lost(void *context, enum sandbox_loss loss, const char *reason)
{
    struct probe_run *run = context;
    while (run->current)
        end_language(run, loss == SANDBOX_NO_IMAGE ? PROBE_NO_IMAGE : PROBE_FAILED, reason);
    run_destroy(run);
}

static void on_deadline(void *run)
{
    on_lost(run, SANDBOX_DIED, "the probes took too long");
}

static void run_next_probe(struct probe_run *run);

static void on_probe_end(void *context, struct program_end *end)
{
    struct probe_run *run = context;
    if (end->limit_hit != LIMIT_NONE || end->lacked_memory)
        end_language(run, PROBE_FAILED, "the probe hit a limit");
    else if (end->exit_code != 0)
        end_language(run, PROBE_MISSING, NULL);
    else if (run->probe++ == 0)
        run->version = version_in(buffer_slice(end->out.total > 0 ? &end->out.head : &end->err.head));
    run_next_probe(run);
}

static void run_next_probe(struct probe_run *run)
{
    const json_t *words = NULL;
    while (run->current && !(words = json_array_get(run->current->language->probes, run->probe)))
        end_language(run, PROBE_FOUND, NULL);
    if (!words) {
        run_destroy(run);
        return;
    }
    AUTO_INVOCATION struct invocation invocation = invocation_make(&(struct invocation_request){
        .language = run->current->language, .words = words, .image = run->image, .limits = &probe_limits});
    const struct program_spec program = {
        .argv = string_list_items(&invocation.argv),
        .env = string_list_items(&invocation.env),
        .limits = probe_limits,
    };
    sandbox_run(run->sandbox, &program, on_probe_end, run);
}

static void on_up(void *run, UNUSED const struct error *failure)
{
    run_next_probe(run);
}

/* Starts a run for `first`, and for every later language that waits for the same image. */
static void start_run(struct probes *probes, struct probe_target *first)
{
    struct probe_run *run = NEW(struct probe_run);
    run->image = image_to_probe(first);
    struct probe_target **last = &run->current;
    for (struct probe_target *target = first; target < probes->targets + probes->catalog->count; target++) {
        if (target->phase == PHASE_WAITING && strcmp(image_to_probe(target), run->image) == 0) {
            target->phase = PHASE_RUNNING;
            *last = target;
            last = &target->next;
        }
    }

    const struct sandbox_spec spec = {
        .limits = probe_limits,
        .workdir = "/workspace",
        .image = run->image,
        .never_pull = true,
        .shm_mib = PROBE_SHM_MIB,
    };
    run->sandbox = sandbox_new(probes->runtime, &spec, on_lost, run);
    run->deadline = trigger_new(probes->base, on_deadline, run);
    LIST_INSERT_HEAD(&probes->runs, run, link);
    trigger_after(run->deadline, RUN_TIMEOUT_MS);
    sandbox_await(run->sandbox, on_up, run);
}

static void on_dispatch(void *context)
{
    struct probes *probes = context;
    for (size_t i = 0; i < probes->catalog->count; i++)
        if (probes->targets[i].phase == PHASE_WAITING)
            start_run(probes, &probes->targets[i]);
}

static void on_repeat(void *context)
{
    struct probes *probes = context;
    struct error ignored;
    if (runtime_check_health(probes->runtime, &ignored) < 0) {
        trigger_after(probes->repeat, RETRY_AFTER_FAILURE_MS);
        return;
    }
    for (size_t i = 0; i < probes->catalog->count; i++)
        if (probes->targets[i].phase == PHASE_TO_REPEAT)
            enqueue(&probes->targets[i], false);
}

static bool is_listed(const struct string_list *images, const char *image)
{
    for (size_t i = 0; i < images->count; i++)
        if (strcmp(images->items[i], image) == 0)
            return true;
    return false;
}

struct probes *probes_new(struct event_base *base, const struct settings *settings, struct runtime *runtime,
                          const struct catalog *catalog)
{
    AUTO_STRING_LIST struct string_list images = {0};
    bool pulls = runtime_list_images(runtime, &images);
    struct probes *probes = NEW(struct probes);
    *probes = (struct probes){
        .base = base,
        .runtime = runtime,
        .catalog = catalog,
        .has_fallback = pulls && settings->image,
        .targets = alloc_zeroed(catalog->count + 1, sizeof *probes->targets),
        .dispatch = trigger_new(base, on_dispatch, probes),
        .repeat = trigger_new(base, on_repeat, probes),
    };
    for (size_t i = 0; i < catalog->count; i++) {
        const struct language *language = &catalog->items[i];
        const char *image =
            language->image && (pulls || is_listed(&images, language->image)) ? language->image : NULL;
        probes->targets[i] = (struct probe_target){
            .probes = probes, .language = language, .own_image = image, .result.image = image};
    }
    return probes;
}

void probes_destroy(struct probes *probes)
{
    for (struct probe_run *run = LIST_FIRST(&probes->runs), *next; run; run = next) {
        next = LIST_NEXT(run, link);
        run_destroy(run);
    }
    for (size_t i = 0; i < probes->catalog->count; i++)
        free(probes->targets[i].result.version);
    trigger_destroy(probes->dispatch);
    trigger_destroy(probes->repeat);
    free(probes->targets);
    free(probes);
}

const struct probe_result *probes_result(const struct probes *probes, const struct language *language)
{
    return &target_of(probes, language)->result;
}

bool probes_start(struct probes *probes, const struct language *language)
{
    struct probe_target *target = target_of(probes, language);
    if (target->phase == PHASE_UNASKED)
        enqueue(target, false);
    return target->result.is_known;
}

bool probes_decide_image(const struct probes *probes, const struct language *language)
{
    return probes->has_fallback && language->image;
}
