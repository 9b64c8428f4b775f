#include "common/metrics/totals.h"

#include "common/alloc/alloc.h"
#include "common/metrics/exposition.h"

#include <stdio.h>

#define BETWEEN_LABELS "\n" /* no sample's text has it */

enum figure {
    JOBS,
    RUN_SECONDS,
    CPU_SECONDS,
    MEMORY_BYTE_SECONDS,
    FIGURE_COUNT,
};

/* What is counted for one set of labels. */
struct totals_row {
    struct map_entry entry;
    double figures[FIGURE_COUNT];
    char key[];
};

static const double bounds[HISTOGRAM_BOUNDS] = {0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1,
                                                2.5,   5,      10,    30,   60,    120,  300, 900,  3600};

static void release_rows(struct map *rows)
{
    for (struct totals_row *row; (row = map_any(rows));) {
        map_remove(rows, &row->entry);
        free(row);
    }
}

void totals_release(struct result_totals *totals)
{
    release_rows(&totals->jobs);
    release_rows(&totals->codes);
    release_rows(&totals->languages);
    release_rows(&totals->tenants);
}

static struct totals_row *row_of(struct map *rows, const char *key)
{
    struct totals_row *row = map_find(rows, key);
    if (!row) {
        size_t size = strlen(key) + 1;
        row = alloc_zeroed(1, sizeof *row + size);
        memcpy(row->key, key, size);
        alloc_require(map_insert(rows, &row->entry, row->key, row));
    }
    return row;
}

static struct totals_row *row_within(struct map *rows, const char *key, size_t most)
{
    struct totals_row *row = map_find(rows, key);
    return row ? row : row_of(rows, rows->count < most ? key : FOLDED_LABEL);
}

static void observe(struct histogram *histogram, double seconds)
{
    size_t i = 0;
    while (i < HISTOGRAM_BOUNDS && seconds > bounds[i])
        i++;
    histogram->counts[i]++;
    histogram->sum += seconds;
}

void totals_add(struct result_totals *totals, const struct sample *sample)
{
    const char *language = row_within(&totals->languages, sample->language, MAX_LANGUAGE_LABELS)->key;
    char key[3 * SAMPLE_WORD_SIZE];
    snprintf(key, sizeof key, "%s" BETWEEN_LABELS "%s" BETWEEN_LABELS "%s", sample->op, sample->status,
             language);
    row_of(&totals->jobs, key)->figures[JOBS]++;
    if (sample->code[0])
        row_of(&totals->codes, sample->code)->figures[JOBS]++;
    totals->retried += sample->attempt > 1;
    if (!sample->is_control)
        observe(&totals->queue, sample->queue_ms / 1e3);
    if (sample->ran)
        observe(&totals->run, sample->run_ms / 1e3);

    double *tenant = row_within(&totals->tenants, sample->tenant, MAX_TENANT_LABELS)->figures;
    tenant[JOBS]++;
    tenant[RUN_SECONDS] += sample->run_ms / 1e3;
    tenant[MEMORY_BYTE_SECONDS] += sample->memory_byte_ms / 1e3;
}

void totals_add_cpu(struct result_totals *totals, struct slice tenant, double seconds)
{
    char label[SAMPLE_LABEL_SIZE];
    sample_copy_text(label, sizeof label, tenant);
    row_within(&totals->tenants, label, MAX_TENANT_LABELS)->figures[CPU_SECONDS] += seconds;
}

struct totals_counter {
    struct buffer *text;
    const char *name;
    enum figure figure;
    const char *const *labels; /* the names of the key's parts */
};

static void expose_row(void *object, void *context)
{
    const struct totals_row *row = object;
    const struct totals_counter *counter = context;
    AUTO_FREE char *parts = alloc_string(row->key);
    char *rest = parts;
    const char *labels[7] = {0};
    for (size_t i = 0; counter->labels[i]; i++) {
        labels[2 * i] = counter->labels[i];
        labels[2 * i + 1] = strsep(&rest, BETWEEN_LABELS);
    }
    expose_value(counter->text, counter->name, labels, row->figures[counter->figure]);
}

static void expose_rows(const struct map *rows, struct totals_counter counter, const char *help)
{
    expose_heading(counter.text, counter.name, "counter", help);
    map_each(rows, expose_row, &counter);
}

static void expose_histogram(struct buffer *text, const char *name, const struct histogram *histogram,
                             const char *help)
{
    AUTO_FREE char *bucket = alloc_printf("%s_bucket", name);
    AUTO_FREE char *sum = alloc_printf("%s_sum", name);
    AUTO_FREE char *count = alloc_printf("%s_count", name);
    expose_heading(text, name, "histogram", help);
    double so_far = 0;
    for (size_t i = 0; i <= HISTOGRAM_BOUNDS; i++) {
        char bound[16] = "+Inf";
        if (i < HISTOGRAM_BOUNDS)
            snprintf(bound, sizeof bound, "%g", bounds[i]);
        so_far += histogram->counts[i];
        expose_value(text, bucket, LABELS("le", bound), so_far);
    }
    expose_value(text, sum, NULL, histogram->sum);
    expose_value(text, count, NULL, so_far);
}

static void expose_tenants(const struct map *tenants, struct buffer *text)
{
    static const char *const metrics[FIGURE_COUNT][2] = {
        [JOBS] = {"tenant_jobs_total", "Results published, by tenant."},
        [RUN_SECONDS] = {"tenant_run_seconds_total", "Wall time of the tenant's programs."},
        [CPU_SECONDS] = {"tenant_cpu_seconds_total",
                         "CPU time of the tenant's sandboxes, background processes included."},
        [MEMORY_BYTE_SECONDS] = {"tenant_memory_byte_seconds_total",
                                 "Peak memory times wall time of the tenant's programs."},
    };
    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++)
        expose_rows(tenants, (struct totals_counter){text, metrics[figure][0], figure, LABELS("tenant")},
                    metrics[figure][1]);
}

void totals_expose(const struct result_totals *totals, struct buffer *text)
{
    expose_rows(&totals->jobs,
                (struct totals_counter){text, "jobs_total", JOBS, LABELS("op", "status", "language")},
                "Results published.");
    expose_rows(&totals->codes, (struct totals_counter){text, "problems_total", JOBS, LABELS("code")},
                "Results that are rejected or an error, by their error's code.");
    expose_single(text, "retried_total", "Results that took more than one attempt.", totals->retried);
    expose_histogram(text, "queue_seconds", &totals->queue,
                     "From a job's record to its start, control operations aside.");
    expose_histogram(text, "run_seconds", &totals->run, "Wall time of a job's compiler and program.");
    expose_tenants(&totals->tenants, text);
}
