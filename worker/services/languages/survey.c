/*
 * A language is looked for in its own image, and where that is not present, in the operator's --image.
 * Languages that wait for the same image share one visit to it. Nothing is ever pulled for this.
 */
#include "worker/services/languages/survey.h"

#include "common/alloc/alloc.h"
#include "common/log/log.h"
#include "common/loop/loop.h"
#include "worker/services/languages/visit.h"

enum {
    RETRY_AFTER_FAILURE_MS = 3000,
    RETRY_ABSENT_IMAGE_MS = 60000,
};

enum phase {
    PHASE_UNASKED,
    PHASE_WAITING,
    PHASE_VISITING,
    PHASE_TO_REPEAT,
    PHASE_SETTLED,
};

struct subject {
    struct survey *survey;
    const struct language *language;
    struct finding finding;
    enum phase phase;
    const char *own_image; /* NULL if it has none that this runtime could use */
    bool tries_fallback;   /* its own image is absent */
};

struct survey {
    struct runtime *runtime;
    const struct catalog *catalog;
    bool has_fallback;
    struct subject *subjects;
    struct visits visits;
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

static void record(struct subject *subject, const struct probe_report *report)
{
    bool is_found = report->outcome == PROBE_FOUND;
    bool lacks_image = report->outcome == PROBE_NO_IMAGE || (subject->tries_fallback && !is_found);
    free(subject->finding.version);
    subject->finding = (struct finding){
        .is_made = true,
        /* What the fallback lacks may yet come with the language's own image. */
        .is_missing = lacks_image ? !can_be_pulled(subject->own_image) : report->outcome == PROBE_MISSING,
        .image = is_found && subject->tries_fallback ? NULL : subject->own_image,
        .version = is_found && report->text ? alloc_string(report->text) : NULL,
    };
}

static void on_report(void *context, const struct language *language, const struct probe_report *report)
{
    struct survey *survey = context;
    struct subject *subject = subject_of(survey, language);
    if (report->outcome == PROBE_FAILED) {
        log_debug("cannot probe for %s: %s", language->name, report->text);
        subject->finding.is_made = true;
        repeat_after(subject, RETRY_AFTER_FAILURE_MS);
    } else if (report->outcome == PROBE_NO_IMAGE && survey_decides_image(survey, language) &&
               !subject->tries_fallback) {
        enqueue(subject, true);
    } else {
        record(subject, report);
        subject->phase = PHASE_SETTLED;
        if (report->outcome == PROBE_NO_IMAGE || subject->tries_fallback)
            repeat_after(subject, RETRY_ABSENT_IMAGE_MS);
    }
}

static void begin_visit(struct survey *survey, struct subject *first)
{
    const char *image = image_to_visit(first);
    struct visit *visit = visit_new(&survey->visits, image);
    for (struct subject *subject = first; subject < survey->subjects + survey->catalog->count; subject++) {
        if (subject->phase == PHASE_WAITING && strcmp(image_to_visit(subject), image) == 0) {
            subject->phase = PHASE_VISITING;
            visit_add(visit, subject->language);
        }
    }
}

static void on_dispatch(void *context)
{
    struct survey *survey = context;
    for (size_t i = 0; i < survey->catalog->count; i++)
        if (survey->subjects[i].phase == PHASE_WAITING)
            begin_visit(survey, &survey->subjects[i]);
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
        .runtime = runtime,
        .catalog = catalog,
        .has_fallback = pulls && settings->image,
        .subjects = alloc_zeroed(catalog->count + 1, sizeof *survey->subjects),
        .visits = {.base = base, .runtime = runtime, .report = on_report, .context = survey},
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
    if (!survey)
        return;
    visits_release(&survey->visits);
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
