#include "worker/services/languages/visit.h"

#include "common/alloc/alloc.h"
#include "common/loop/loop.h"
#include "worker/sandbox/sandbox.h"
#include "worker/services/languages/invocation.h"
#include "worker/services/languages/version.h"

enum {
    VISIT_TIMEOUT_MS = 30000,
    PROBE_TIMEOUT_MS = 10000,
    PROBE_OUTPUT_BYTES = 4096,
    PROBE_SHM_MIB = 1,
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

struct visit {
    LIST_ENTRY(visit) link;
    struct visits *visits;
    const char *image;
    struct sandbox *sandbox;
    struct trigger *deadline;

    const struct language **languages;
    size_t count;
    size_t current, probe; /* the language, and which of its probes */
    char *version;
};

static void visit_destroy(struct visit *visit)
{
    LIST_REMOVE(visit, link);
    sandbox_destroy(visit->sandbox);
    trigger_destroy(visit->deadline);
    free(visit->languages);
    free(visit->version);
    free(visit);
}

static void report_current(struct visit *visit, enum probe_outcome outcome, const char *text)
{
    visit->visits->report(visit->visits->context, visit->languages[visit->current++],
                          &(struct probe_report){outcome, text});
    visit->probe = 0;
    free(TAKE_PTR(visit->version));
}

static void on_lost(void *context, enum sandbox_loss loss, const char *reason)
{
    struct visit *visit = context;
    while (visit->current < visit->count)
        report_current(visit, loss == SANDBOX_NO_IMAGE ? PROBE_NO_IMAGE : PROBE_FAILED, reason);
    visit_destroy(visit);
}

static void on_deadline(void *visit)
{
    on_lost(visit, SANDBOX_DIED, "the probes took too long");
}

static void go_on(struct visit *visit);

static void on_probe_end(void *context, struct program_end *end)
{
    struct visit *visit = context;
    if (end->limit_hit != LIMIT_NONE) {
        report_current(visit, PROBE_FAILED, "the probe hit a limit");
    } else if (end->exit_code != 0) {
        report_current(visit, PROBE_MISSING, NULL);
    } else if (visit->probe++ == 0) {
        visit->version = version_in(buffer_slice(end->out.total > 0 ? &end->out.head : &end->err.head));
    }
    go_on(visit);
}

static void run_probe(struct visit *visit, const struct language *language, const json_t *words)
{
    AUTO_INVOCATION struct invocation invocation = invocation_make(&(struct invocation_request){
        .language = language, .words = words, .image = visit->image, .limits = &probe_limits});
    const struct program_spec program = {
        .argv = string_list_items(&invocation.argv),
        .env = string_list_items(&invocation.env),
        .limits = probe_limits,
    };
    sandbox_run(visit->sandbox, &program, on_probe_end, visit);
}

static void go_on(struct visit *visit)
{
    while (visit->current < visit->count) {
        const struct language *language = visit->languages[visit->current];
        const json_t *words = json_array_get(language->probes, visit->probe);
        if (words) {
            run_probe(visit, language, words);
            return;
        }
        report_current(visit, PROBE_FOUND, visit->version);
    }
    visit_destroy(visit);
}

static void on_up(void *visit, UNUSED const struct error *failure)
{
    go_on(visit);
}

struct visit *visit_new(struct visits *visits, const char *image)
{
    const struct sandbox_spec spec = {
        .limits = probe_limits,
        .workdir = "/workspace",
        .image = image,
        .never_pull = true,
        .shm_mib = PROBE_SHM_MIB,
    };
    struct visit *visit = NEW(struct visit);
    *visit = (struct visit){
        .visits = visits,
        .image = image,
        .sandbox = sandbox_new(visits->runtime, &spec, on_lost, visit),
        .deadline = trigger_new(visits->base, on_deadline, visit),
    };
    LIST_INSERT_HEAD(&visits->list, visit, link);
    trigger_after(visit->deadline, VISIT_TIMEOUT_MS);
    sandbox_await(visit->sandbox, on_up, visit);
    return visit;
}

void visit_add(struct visit *visit, const struct language *language)
{
    visit->languages =
        alloc_checked(reallocarray(visit->languages, visit->count + 1, sizeof *visit->languages));
    visit->languages[visit->count++] = language;
}

void visits_release(struct visits *visits)
{
    for (struct visit *visit = LIST_FIRST(&visits->list), *next; visit; visit = next) {
        next = LIST_NEXT(visit, link);
        visit_destroy(visit);
    }
}
