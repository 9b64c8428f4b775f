#include "worker/runtime/native/cgroups/location.h"

#include <string.h>

#include "tests/unit/unit.h"

static const char hybrid_mounts[] =
    "25 1 8:1 / / rw shared:1 - ext4 /dev/sda1 rw\n"
    "30 25 0:26 / /sys/fs/cgroup/unified rw shared:5 - cgroup2 cgroup2 rw,nsdelegate\n"
    "31 25 0:27 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n"
    "32 25 0:28 / /sys/fs/cgroup/cpu,cpuacct rw shared:7 master:2 - cgroup cgroup rw,cpu,cpuacct\n";

static const char hybrid_membership[] = "4:memory:/m\n3:cpuset:/set\n2:cpu,cpuacct:/\n0::/a:b.scope\n";

static void assert_location(const char *membership, const char *mounts, const char *controller,
                            const char *mount, const char *beneath)
{
    struct cgroup_location location;
    assert_true(cgroup_locate(membership, mounts, controller, &location));
    assert_int_equal(location.mount_length, strlen(mount));
    assert_memory_equal(location.path, mount, location.mount_length);
    assert_string_equal(location.path + location.mount_length, beneath);
}

TEST(controllers_are_matched_by_their_whole_name)
{
    assert_location(hybrid_membership, hybrid_mounts, "cpu", "/sys/fs/cgroup/cpu,cpuacct", "");
    assert_location(hybrid_membership, hybrid_mounts, "cpuacct", "/sys/fs/cgroup/cpu,cpuacct", "");
    assert_location(hybrid_membership, hybrid_mounts, NULL, "/sys/fs/cgroup/unified", "/a:b.scope");
}

TEST(what_is_not_mounted_is_not_found)
{
    struct cgroup_location location;
    assert_false(cgroup_locate(hybrid_membership, hybrid_mounts, "memory", &location));
    assert_false(cgroup_locate(hybrid_membership, hybrid_mounts, "pids", &location));
    assert_false(cgroup_locate("0::/../elsewhere\n", hybrid_mounts, NULL, &location));
    assert_false(cgroup_locate("", "", NULL, &location));
    assert_false(cgroup_locate("0::/\n", "1 2 - cgroup2\nnonsense", NULL, &location));
}

TEST(a_container_sees_only_its_part_of_a_hierarchy)
{
    const char *mounts = "9 8 0:30 /docker/abc /my\\040cgroups rw - cgroup cgroup rw,pids\n";
    assert_location("1:pids:/docker/abc/inner\n", mounts, "pids", "/my cgroups", "/inner");
    struct cgroup_location location;
    assert_false(cgroup_locate("1:pids:/docker/abcdef\n", mounts, "pids", &location));
}

int main(void)
{
    return run_all_tests();
}
