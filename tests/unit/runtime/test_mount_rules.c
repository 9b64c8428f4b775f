#include "tests/unit/unit.h"
#include "worker/runtime/driver/mount_rules.h"

/* Each argument is a part of the expected error, or NULL where the path is allowed. */
static void assert_rules(const struct sandbox_spec *spec, const char *native, const char *engine)
{
    for (enum mount_rules rules = RULES_NATIVE; rules <= RULES_ENGINE; rules++) {
        struct error error;
        const char *const names[] = {rules == RULES_NATIVE ? "etc" : NULL, NULL};
        const char *expected = rules == RULES_NATIVE ? native : engine;
        int result = spec->workdir ? mount_rules_check_workdir(rules, spec, names, &error)
                                   : mount_rules_check_volume(rules, spec,
                                                              &spec->mounts[spec->mount_count - 1], &error);
        assert_int_equal(result < 0, expected != NULL);
        if (expected)
            assert_contains(error.message, expected);
    }
}

TEST(a_working_directory_may_not_hide_what_the_sandbox_needs)
{
    static const char *const cases[][3] = {
        {"/procs"},
        {"/tmp"},
        {"/dev/shm/a"},
        {"/", "/proc", "/proc"},
        {"/run", "/run/sandq", "/run/sandq"},
        {"/home", "/home/sandbox", "/home/sandbox"},
        {"/etc", "it would cover the sandbox's /etc", "/etc/passwd"},
        {"/usr/lib/a", NULL, "/usr/lib"},
        {"/a,b", NULL, "comma"},
    };
    for (size_t i = 0; i < LENGTH_OF(cases); i++)
        assert_rules(&(struct sandbox_spec){.workdir = cases[i][0]}, cases[i][1], cases[i][2]);
}

TEST(a_volume_may_not_hide_what_the_sandbox_needs)
{
    static const char *const cases[][3] = {
        {"/tmp/a"},
        {"/usr/lib/a"},
        {"/tmp", "/tmp", "/tmp"},
        {"/sys/a", "/sys", "/sys"},
        {"/home/sandbox", NULL, "/home/sandbox"},
        {"/dev/shm/a", NULL, "sandbox's /dev"},
        {"/etc/hosts", NULL, "/etc/hosts"},
    };
    for (size_t i = 0; i < LENGTH_OF(cases); i++) {
        const struct mount_spec volume = {.host_dir = "/host", .path = cases[i][0]};
        assert_rules(&(struct sandbox_spec){.mounts = &volume, .mount_count = 1}, cases[i][1], cases[i][2]);
    }
}

TEST(volumes_with_a_subpath_nest_only_natively)
{
    struct mount_spec volumes[] = {{.host_dir = "/a", .path = "/data"},
                                   {.host_dir = "/b", .path = "/data/b"}};
    const struct sandbox_spec spec = {.mounts = volumes, .mount_count = 2};
    assert_rules(&spec, NULL, NULL);
    volumes[0].subpath = "part";
    assert_rules(&spec, NULL, "cannot nest");
}

TEST(paths_and_names_are_bounded)
{
    char path[1026] = "/";
    const struct sandbox_spec spec = {.workdir = path};
    memset(path + 1, 'a', 255);
    assert_rules(&spec, NULL, NULL);
    path[256] = 'a';
    assert_rules(&spec, "255 bytes", "255 bytes");
    memset(path + 1, 'a', 1024);
    assert_rules(&spec, "1024 bytes", "1024 bytes");
}

int main(void)
{
    return run_all_tests();
}
