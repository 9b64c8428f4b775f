sandq_unit_tests(USES common/member)
sandq_test_program(judge_jobs SOURCES judge_jobs.c USES common/protocol/validation)
