#include "worker/guest/agent/files/glob_walk.h"

#include "common/base/buffer.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>

#include "tests/unit/unit.h"

static char folder[] = "/tmp/sandq-glob-XXXXXX";

static int make_tree(UNUSED void **state)
{
    static const char *const folders[] = {"a", "a/b", ".git"};
    static const char *const files[] = {"one.txt", "two.c",     ".hidden", "st*r",
                                        "a/x.txt", "a/b/y.txt", ".git/z"};
    if (!mkdtemp(folder) || chdir(folder) < 0)
        return -1;
    for (size_t i = 0; i < LENGTH_OF(folders); i++)
        if (mkdir(folders[i], 0700) < 0)
            return -1;
    for (size_t i = 0; i < LENGTH_OF(files); i++)
        if (mknod(files[i], S_IFREG | 0600, 0) < 0)
            return -1;
    return mkfifo("fifo.txt", 0600) | symlink(".", "loop") | symlink("two.c", "link.c") |
           symlink("no", "broken");
}

static int remove_one(const char *path, UNUSED const struct stat *status, UNUSED int kind,
                      UNUSED struct FTW *at)
{
    return remove(path);
}

static int remove_tree(UNUSED void **state)
{
    return nftw(folder, remove_one, 8, FTW_DEPTH | FTW_PHYS);
}

static void note(void *context, const char *path)
{
    struct buffer *found = context;
    buffer_printf(found, "%s%s", found->size ? " " : "", path);
}

static void assert_finds(const char *glob, const char *expected)
{
    AUTO_BUFFER struct buffer found = {0};
    glob_walk(glob, note, &found);
    assert_string_equal(buffer_slice(&found).data, expected);
}

TEST(wildcards_stay_within_one_name)
{
    assert_finds("*.txt", "one.txt");
    assert_finds("?/*", "a/x.txt");
    assert_finds("[lt]*.c", "link.c two.c");
    assert_finds("st\\*r", "st*r");
}

TEST(two_stars_span_folders_but_no_link)
{
    assert_finds("**/*.txt", "one.txt a/x.txt a/b/y.txt");
    assert_finds("a/**", "a/x.txt a/b/y.txt");
    assert_finds("**/**/./**/y.txt", "a/b/y.txt");
}

TEST(only_a_dot_matches_a_leading_dot)
{
    assert_finds("**/z", "");
    assert_finds(".*", ".hidden");
    assert_finds(".git/*", ".git/z");
}

TEST(only_regular_files_match)
{
    static const char *const globs[] = {"", ".", "/", "a", "fifo.txt", "broken", "absent", "one.txt/x"};
    for (size_t i = 0; i < LENGTH_OF(globs); i++)
        assert_finds(globs[i], "");
}

TEST(paths_are_tidied_and_may_be_absolute)
{
    assert_finds(".//a/./x.txt", "a/x.txt");
    char glob[64], expected[64];
    snprintf(glob, sizeof glob, "%s/o*", folder);
    snprintf(expected, sizeof expected, "%s/one.txt", folder);
    assert_finds(glob, expected);
}

TEST(a_glob_longer_than_any_path_matches_nothing)
{
    AUTO_BUFFER struct buffer glob = {0};
    for (int i = 0; i < 3000; i++)
        buffer_append_text(&glob, "a/../");
    buffer_append_text(&glob, "one.txt");
    assert_finds(glob.data, "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(wildcards_stay_within_one_name),
        cmocka_unit_test(two_stars_span_folders_but_no_link),
        cmocka_unit_test(only_a_dot_matches_a_leading_dot),
        cmocka_unit_test(only_regular_files_match),
        cmocka_unit_test(paths_are_tidied_and_may_be_absolute),
        cmocka_unit_test(a_glob_longer_than_any_path_matches_nothing),
    };
    return cmocka_run_group_tests(tests, make_tree, remove_tree);
}
