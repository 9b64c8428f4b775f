#include "worker/sandbox/environment.h"

#include "common/base/alloc.h"
#include "worker/channel/launch.h"
#include "worker/runtime/capacity.h"

#include <stdio.h>

static const char *const fixed[] = {
    "PATH=" SANDBOX_PATH, "HOME=" SANDBOX_HOME, "USER=" SANDBOX_USER, "LOGNAME=" SANDBOX_USER,
    "LANG=C.UTF-8",       "PYTHONUNBUFFERED=1", /* or a timeout would lose what print() still held */
};

/* These libraries start a thread for each of the host's cores, which can be more than `pids` allows. */
static const char *const thread_counts[] = {"OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"};

struct variable {
    const char *text;
    size_t rank;
};

static int compare_names(const char *a, const char *b)
{
    size_t a_size = strcspn(a, "="), b_size = strcspn(b, "=");
    int order = memcmp(a, b, a_size < b_size ? a_size : b_size);
    return order ? order : (a_size > b_size) - (a_size < b_size);
}

static int by_name_then_rank(const void *left, const void *right)
{
    const struct variable *a = left, *b = right;
    int order = compare_names(a->text, b->text);
    return order ? order : (a->rank > b->rank) - (a->rank < b->rank);
}

static void add(struct variable *variables, size_t *count, const char *text)
{
    variables[*count] = (struct variable){text, *count};
    ++*count;
}

void environment_append(struct buffer *strings, int64_t cpus, const char *const *chosen)
{
    size_t chosen_count = 0;
    while (chosen && chosen[chosen_count])
        chosen_count++;
    AUTO_FREE struct variable *variables =
        alloc_zeroed(LENGTH_OF(fixed) + LENGTH_OF(thread_counts) + chosen_count, sizeof *variables);

    size_t count = 0;
    char threads[LENGTH_OF(thread_counts)][48];
    for (size_t i = 0; i < LENGTH_OF(fixed); i++)
        add(variables, &count, fixed[i]);
    for (size_t i = 0; i < LENGTH_OF(thread_counts); i++) {
        snprintf(threads[i], sizeof threads[i], "%s=%d", thread_counts[i], capacity_cores(cpus));
        add(variables, &count, threads[i]);
    }
    for (size_t i = 0; i < chosen_count; i++)
        add(variables, &count, chosen[i]);

    qsort(variables, count, sizeof *variables, by_name_then_rank);
    for (size_t i = 0; i < count; i++)
        if (i + 1 == count || compare_names(variables[i].text, variables[i + 1].text) != 0)
            buffer_append(strings, variables[i].text, strlen(variables[i].text) + 1);
}
