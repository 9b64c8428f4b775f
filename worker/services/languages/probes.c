/*
 * A language is looked for in its own image, and where that is not present, in the operator's --image.
 * Languages that wait for the same image share one visit to it. Nothing is ever pulled for this.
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
    VISIT_TIMEOUT_MS = 30000,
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

/* In the first line that has a number: the first with a dot, else the first. */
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
struct subject {
    struct survey *survey;
    const struct language *language;
    struct finding finding;
    enum probe_phase phase;
    const char *own_image; /* NULL if it has none that this runtime could use */
    bool tries_fallback;   /* its own image is absent */
    struct subject *next;  /* in its probe run */
};

/* One sandbox of one image, which runs the probes of some languages and then ends. */
struct visit {
    LIST_ENTRY(visit) link;
    const char *image;
    struct sandbox *sandbox;
    struct trigger *deadline;
    struct subject *current;
    size_t probe; /* the index of the current language's next probe */
    char *version;
};

struct survey {
    struct event_base *base;
    struct runtime *runtime;
    const struct catalog *catalog;
    bool has_fallback;
    struct subject *subjects;
    LIST_HEAD(, visit) runs;
    struct trigger *dispatch, *repeat;
};

static struct subject *subject_of(const struct survey *survey, const struct language *language)
{
    return &survey->subjects[language - survey->catalog->items];
}

static const char *image_to_visit(const struct subject *subject)
{
    return subject->own_image && !subject->tries_fallback ? subject->own_image
                                                          : runtime_default_image(subject->survey->runtime);
}

static void enqueue(struct subject *subject, bool tries_fallback)
{
    subject->phase = PHASE_WAITING;
    subject->tries_fallback = tries_fallback;
    trigger_soon(subject->survey->dispatch);
}

static void repeat_after(struct subject *subject, int64_t ms)
{
    subject->phase = PHASE_TO_REPEAT;
    trigger_after_at_most(subject->survey->repeat, ms);
}

/* No registry is at that name, so such an image comes only by being built. */
static bool can_be_pulled(const char *image)
{
    return !image || strncmp(image, "localhost/", strlen("localhost/")) != 0;
}

static void record(struct subject *subject, enum probe_outcome outcome, const char *version)
{
    bool is_found = outcome == PROBE_FOUND;
    bool lacks_image = outcome == PROBE_NO_IMAGE || (subject->tries_fallback && !is_found);
    free(subject->finding.version);
    subject->finding = (struct finding){
        .is_made = true,
        /* What the fallback lacks may yet come with the language's own image. */
        .is_missing = lacks_image ? !can_be_pulled(subject->own_image) : outcome == PROBE_MISSING,
        .image = is_found && subject->tries_fallback ? NULL : subject->own_image,
        .version = is_found && version ? alloc_string(version) : NULL,
    };
    subject->phase = PHASE_SETTLED;
    if (outcome == PROBE_NO_IMAGE || subject->tries_fallback)
        repeat_after(subject, RETRY_ABSENT_IMAGE_MS);
}

/* Moves the run on to its next language. `reason` goes with PROBE_FAILED. */
static void end_language(struct visit *visit, enum probe_outcome outcome, const char *reason)
{
    struct subject *subject = visit->current;
    AUTO_FREE char *version = TAKE_PTR(visit->version);
    visit->current = TAKE_PTR(subject->next);
    visit->probe = 0;
    if (outcome == PROBE_FAILED) {
        log_debug("cannot probe for %s: %s", subject->language->name, reason);
        subject->finding.is_made = true;
        repeat_after(subject, RETRY_AFTER_FAILURE_MS);
    } else if (outcome == PROBE_NO_IMAGE && survey_decides_image(subject->survey, subject->language) &&
               !subject->tries_fallback) {
        enqueue(subject, true);
    } else {
        record(subject, outcome, version);
    }
}

static void visit_destroy(struct visit *visit)
{
    LIST_REMOVE(visit, link);
    sandbox_destroy(visit->sandbox);
    trigger_destroy(visit->deadline);
    free(visit->version);
    free(visit);
}

static void on_lost(void *context, enum sandbox_loss loss, const char *reason)
{
    struct visit *visit = context;
    while (visit->current)
        end_language(visit, loss == SANDBOX_NO_IMAGE ? PROBE_NO_IMAGE : PROBE_FAILED, reason);
    visit_destroy(visit);
}

static void on_deadline(void *visit)
{
    on_lost(visit, SANDBOX_DIED, "the probes took too long");
}

static void run_next_probe(struct visit *visit);

static void on_probe_end(void *context, struct program_end *end)
{
    struct visit *visit = context;
    if (end->limit_hit != LIMIT_NONE)
        end_language(visit, PROBE_FAILED, "the probe hit a limit");
    else if (end->exit_code != 0)
        end_language(visit, PROBE_MISSING, NULL);
    else if (visit->probe++ == 0)
        visit->version = version_in(buffer_slice(end->out.total > 0 ? &end->out.head : &end->err.head));
    run_next_probe(visit);
}

static void run_next_probe(struct visit *visit)
{
    const json_t *words = NULL;
    while (visit->current && !(words = json_array_get(visit->current->language->probes, visit->probe)))
        end_language(visit, PROBE_FOUND, NULL);
    if (!words) {
        visit_destroy(visit);
        return;
    }
    AUTO_INVOCATION struct invocation invocation =
        invocation_make(&(struct invocation_request){.language = visit->current->language,
                                                     .words = words,
                                                     .image = visit->image,
                                                     .limits = &probe_limits});
    const struct program_spec program = {
        .argv = string_list_items(&invocation.argv),
        .env = string_list_items(&invocation.env),
        .limits = probe_limits,
    };
    sandbox_run(visit->sandbox, &program, on_probe_end, visit);
}

static void on_up(void *visit, UNUSED const struct error *failure)
{
    run_next_probe(visit);
}

/* Starts a run for `first`, and for every later language that waits for the same image. */
static void start_run(struct survey *survey, struct subject *first)
{
    struct visit *visit = NEW(struct visit);
    visit->image = image_to_visit(first);
    struct subject **last = &visit->current;
    for (struct subject *subject = first; subject < survey->subjects + survey->catalog->count; subject++) {
        if (subject->phase == PHASE_WAITING && strcmp(image_to_visit(subject), visit->image) == 0) {
            subject->phase = PHASE_RUNNING;
            *last = subject;
            last = &subject->next;
        }
    }

    const struct sandbox_spec spec = {
        .limits = probe_limits,
        .workdir = "/workspace",
        .image = visit->image,
        .never_pull = true,
        .shm_mib = PROBE_SHM_MIB,
    };
    visit->sandbox = sandbox_new(survey->runtime, &spec, on_lost, visit);
    visit->deadline = trigger_new(survey->base, on_deadline, visit);
    LIST_INSERT_HEAD(&survey->runs, visit, link);
    trigger_after(visit->deadline, VISIT_TIMEOUT_MS);
    sandbox_await(visit->sandbox, on_up, visit);
}

static void on_dispatch(void *context)
{
    struct survey *survey = context;
    for (size_t i = 0; i < survey->catalog->count; i++)
        if (survey->subjects[i].phase == PHASE_WAITING)
            start_run(survey, &survey->subjects[i]);
}

static void on_repeat(void *context)
{
    struct survey *survey = context;
    struct error ignored;
    if (runtime_check_health(survey->runtime, &ignored) < 0) {
        trigger_after(survey->repeat, RETRY_AFTER_FAILURE_MS);
        return;
    }
    for (size_t i = 0; i < survey->catalog->count; i++)
        if (survey->subjects[i].phase == PHASE_TO_REPEAT)
            enqueue(&survey->subjects[i], false);
}

static bool is_listed(const struct string_list *images, const char *image)
{
    for (size_t i = 0; i < images->count; i++)
        if (strcmp(images->items[i], image) == 0)
            return true;
    return false;
}

struct survey *survey_new(struct event_base *base, const struct settings *settings, struct runtime *runtime,
                          const struct catalog *catalog)
{
    AUTO_STRING_LIST struct string_list images = {0};
    bool pulls = runtime_list_images(runtime, &images);
    struct survey *survey = NEW(struct survey);
    *survey = (struct survey){
        .base = base,
        .runtime = runtime,
        .catalog = catalog,
        .has_fallback = pulls && settings->image,
        .subjects = alloc_zeroed(catalog->count + 1, sizeof *survey->subjects),
        .dispatch = trigger_new(base, on_dispatch, survey),
        .repeat = trigger_new(base, on_repeat, survey),
    };
    for (size_t i = 0; i < catalog->count; i++) {
        const struct language *language = &catalog->items[i];
        const char *image =
            language->image && (pulls || is_listed(&images, language->image)) ? language->image : NULL;
        survey->subjects[i] = (struct subject){
            .survey = survey, .language = language, .own_image = image, .finding.image = image};
    }
    return survey;
}

void survey_destroy(struct survey *survey)
{
    for (struct visit *visit = LIST_FIRST(&survey->runs), *next; visit; visit = next) {
        next = LIST_NEXT(visit, link);
        visit_destroy(visit);
    }
    for (size_t i = 0; i < survey->catalog->count; i++)
        free(survey->subjects[i].finding.version);
    trigger_destroy(survey->dispatch);
    trigger_destroy(survey->repeat);
    free(survey->subjects);
    free(survey);
}

const struct finding *survey_finding(const struct survey *survey, const struct language *language)
{
    return &subject_of(survey, language)->finding;
}

bool survey_ask(struct survey *survey, const struct language *language)
{
    struct subject *subject = subject_of(survey, language);
    if (subject->phase == PHASE_UNASKED)
        enqueue(subject, false);
    return subject->finding.is_made;
}

bool survey_decides_image(const struct survey *survey, const struct language *language)
{
    return survey->has_fallback && language->image;
}
