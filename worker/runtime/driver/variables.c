#include "worker/runtime/driver/variables.h"

#include "common/alloc/alloc.h"
#include "worker/guest/channel/launch.h"
#include "worker/runtime/driver/kernel_limits.h"

#include <search.h>
#include <stdio.h>
#include <sys/param.h>

/* An image may change these. Without PYTHONUNBUFFERED, a timeout would lose what print() still held. */
static const char *const defaults[] = {"LANG=C.UTF-8", "PYTHONUNBUFFERED=1", ("PATH=" SANDBOX_PATH), NULL};

/* An image's own values of these would be for another user. */
static const char *const user[] = {"HOME=" SANDBOX_HOME, "USER=" SANDBOX_USER, "LOGNAME=" SANDBOX_USER, NULL};

/* These libraries start a thread for each of the host's cores, which can be more than `pids` allows. */
static const char *const thread_counts[] = {"OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"};

static int compare_names(const void *a, const void *b)
{
    size_t a_size = strcspn(a, "="), b_size = strcspn(b, "=");
    return memcmp(a, b, MIN(a_size, b_size)) ?: (a_size > b_size) - (a_size < b_size);
}

/* The tree borrows the string, and drops any earlier one with the same name. */
static void set(void **tree, const char *variable)
{
    *(const char **)alloc_checked(tsearch(variable, tree, compare_names)) = variable;
}

static void set_all(void **tree, const char *const *list)
{
    for (; list && *list; list++)
        set(tree, *list);
}

static void append_in_order(const void *node, VISIT visit, void *strings)
{
    const char *variable = *(const char *const *)node;
    if (visit == postorder || visit == leaf)
        buffer_append(strings, variable, strlen(variable) + 1);
}

static void free_nothing(UNUSED void *variable)
{
}

void variables_append(struct buffer *strings, const struct variable_sources *sources)
{
    void *tree = NULL;
    set_all(&tree, defaults);
    set_all(&tree, sources->image);
    const char *old_path = *(const char **)tfind("PATH", &tree, compare_names) + strlen("PATH=");
    AUTO_FREE char *path = alloc_printf("PATH=%s%s", sources->path_prefix ?: "", old_path);
    set(&tree, path);
    set_all(&tree, user);
    char threads[LENGTH_OF(thread_counts)][48];
    for (size_t i = 0; i < LENGTH_OF(thread_counts); i++) {
        snprintf(threads[i], sizeof threads[i], "%s=%d", thread_counts[i], kernel_limit_cores(sources->cpus));
        set(&tree, threads[i]);
    }
    set_all(&tree, sources->added);
    set_all(&tree, sources->proxy);
    set_all(&tree, sources->chosen);
    twalk_r(tree, append_in_order, strings);
    tdestroy(tree, free_nothing);
}
