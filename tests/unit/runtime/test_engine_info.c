#include "tests/unit/unit.h"
#include "worker/runtime/engine/monitor.h"

TEST(podman_enforces_what_it_has_controllers_for)
{
    AUTO_JSON json_t *all =
        json_pack("{s{s[ssss]}}", "host", "cgroupControllers", "cpuset", "cpu", "memory", "pids");
    AUTO_JSON json_t *no_cpu =
        json_pack("{s{s[sss]}}", "host", "cgroupControllers", "cpuset", "memory", "pids");
    assert_int_equal(engine_info_unenforced(all, true), 0);
    assert_int_equal(engine_info_unenforced(no_cpu, true), LIMIT_BIT(LIMIT_CPUS) | LIMIT_BIT(LIMIT_CPU_MS));
}

TEST(gvisor_is_known_by_its_program_and_as_the_default)
{
    AUTO_JSON json_t *info = json_pack("{ss s{s{ss} s{ss}}}", "DefaultRuntime", "safe", "Runtimes", "safe",
                                       "path", "/usr/bin/runsc", "plain", "path", "/opt/gvisor/runc");
    assert_true(engine_info_is_gvisor(info, NULL));
    assert_true(engine_info_is_gvisor(info, "safe"));
    assert_false(engine_info_is_gvisor(info, "plain"));
}

int main(void)
{
    return run_all_tests();
}
