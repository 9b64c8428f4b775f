#include "worker/runtime/driver/variables.h"

#include "tests/unit/unit.h"

/* How many variables start with `prefix`. */
static int count_from(const struct variable_sources *sources, const char *prefix)
{
    AUTO_BUFFER struct buffer strings = {0};
    variables_append(&strings, sources);
    int found = 0;
    for (size_t at = 0; at < strings.size; at += strlen(strings.data + at) + 1)
        found += strncmp(strings.data + at, prefix, strlen(prefix)) == 0;
    return found;
}

static int count(const char *const *chosen, int64_t cpus, const char *prefix)
{
    return count_from(&(struct variable_sources){.cpus = cpus, .chosen = chosen}, prefix);
}

TEST(a_prefix_goes_before_the_images_path_but_not_the_jobs)
{
    const char *const image[] = {"PATH=/image", NULL}, *const chosen[] = {"PATH=/job", NULL};
    struct variable_sources sources = {.cpus = 1000, .image = image, .path_prefix = "/first:"};
    assert_int_equal(count_from(&sources, "PATH=/first:/image"), 1);
    sources.chosen = chosen;
    assert_int_equal(count_from(&sources, "PATH="), 1);
    assert_int_equal(count_from(&sources, "PATH=/job"), 1);
}

TEST(the_last_of_each_name_wins)
{
    const char *const chosen[] = {"A=first", "HOME=/tmp", "AB=other", "A=last=1", NULL};
    assert_int_equal(count(chosen, 1000, "A="), 1);
    assert_int_equal(count(chosen, 1000, "A=last=1"), 1);
    assert_int_equal(count(chosen, 1000, "AB=other"), 1);
    assert_int_equal(count(chosen, 1000, "HOME="), 1);
    assert_int_equal(count(chosen, 1000, "HOME=/tmp"), 1);
}

TEST(thread_counts_round_the_cpus_up)
{
    assert_int_equal(count(NULL, 10, "OMP_NUM_THREADS=1"), 1);
    assert_int_equal(count(NULL, 2001, "OMP_NUM_THREADS=3"), 1);
}

int main(void)
{
    return run_all_tests();
}
