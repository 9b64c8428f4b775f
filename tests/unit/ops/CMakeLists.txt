sandq_unit_tests(USES worker/ops)
