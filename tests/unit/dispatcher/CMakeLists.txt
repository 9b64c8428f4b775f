sandq_unit_tests(USES dispatcher)
