sandq_unit_test(cgroup_place LINKS sandq_sandbox SEES worker/runtime)
sandq_unit_test(descriptor_budget LINKS sandq_executor SEES worker/executor)
sandq_unit_test(frame LINKS sandq_channel SEES worker/channel)
sandq_unit_test(sandbox LINKS sandq_sandbox SEES worker/channel worker/network worker/runtime worker/sandbox)
sandq_unit_test(sandbox_environment LINKS sandq_sandbox SEES worker/sandbox)
sandq_unit_test(scrollback LINKS sandq_executor SEES worker/ops)

sandq_unit_test(glob_walk LINKS sandq_base SEES worker/agent)
target_sources(test_glob_walk PRIVATE ${PROJECT_SOURCE_DIR}/worker/agent/glob_walk.c)
