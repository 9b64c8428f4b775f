sandq_unit_tests(USES worker/services/network)
