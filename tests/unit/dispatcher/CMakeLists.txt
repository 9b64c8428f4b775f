sandq_unit_tests(USES dispatcher/partition dispatcher/status)
