sandq_unit_tests(USES common/member)
sandq_test_program(validate_jobs SOURCES validate_jobs.c USES common/protocol/validation)
