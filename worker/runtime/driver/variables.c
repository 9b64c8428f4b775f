#include "worker/runtime/driver/variables.h"

#include "common/alloc/alloc.h"
#include "worker/guest/channel/launch.h"
#include "worker/runtime/driver/kernel_limits.h"

#include <stdio.h>

/* An image may change these. */
static const char *const usual[] = {
    "LANG=C.UTF-8", "PYTHONUNBUFFERED=1", /* or a timeout would lose what print() still held */
};

/* An image's own would be for another user. */
static const char *const fixed[] = {"HOME=" SANDBOX_HOME, "USER=" SANDBOX_USER, "LOGNAME=" SANDBOX_USER};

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

static size_t count_of(const char *const *list)
{
    size_t count = 0;
    while (list && list[count])
        count++;
    return count;
}

static void add_all(struct variable *variables, size_t *count, const char *const *list)
{
    for (; list && *list; list++)
        add(variables, count, *list);
}

static char *prefixed_path(const struct variable_sources *sources)
{
    const char *path = SANDBOX_PATH;
    for (const char *const *variable = sources->image; variable && *variable; variable++)
        if (strncmp(*variable, "PATH=", strlen("PATH=")) == 0)
            path = *variable + strlen("PATH=");
    return alloc_printf("PATH=%s%s", sources->path_prefix ? sources->path_prefix : "", path);
}

void variables_append(struct buffer *strings, const struct variable_sources *sources)
{
    size_t own_count = LENGTH_OF(usual) + 1 + LENGTH_OF(fixed) + LENGTH_OF(thread_counts);
    AUTO_FREE struct variable *variables =
        alloc_zeroed(own_count + count_of(sources->image) + count_of(sources->added) +
                         count_of(sources->proxy) + count_of(sources->chosen),
                     sizeof *variables);

    size_t count = 0;
    for (size_t i = 0; i < LENGTH_OF(usual); i++)
        add(variables, &count, usual[i]);
    add_all(variables, &count, sources->image);
    AUTO_FREE char *path = prefixed_path(sources);
    add(variables, &count, path);
    for (size_t i = 0; i < LENGTH_OF(fixed); i++)
        add(variables, &count, fixed[i]);
    char threads[LENGTH_OF(thread_counts)][48];
    for (size_t i = 0; i < LENGTH_OF(thread_counts); i++) {
        snprintf(threads[i], sizeof threads[i], "%s=%d", thread_counts[i], kernel_limit_cores(sources->cpus));
        add(variables, &count, threads[i]);
    }
    add_all(variables, &count, sources->added);
    add_all(variables, &count, sources->proxy);
    add_all(variables, &count, sources->chosen);

    qsort(variables, count, sizeof *variables, by_name_then_rank);
    for (size_t i = 0; i < count; i++)
        if (i + 1 == count || compare_names(variables[i].text, variables[i + 1].text) != 0)
            buffer_append(strings, variables[i].text, strlen(variables[i].text) + 1);
}
