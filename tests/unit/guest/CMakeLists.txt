sandq_unit_tests(USES worker/guest/agent/files)
