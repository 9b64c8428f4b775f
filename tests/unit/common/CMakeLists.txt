foreach(name base decoder job offload redis result result_cutting settings)
  sandq_unit_test(${name} LINKS sandq_redis)
endforeach()
sandq_unit_test(broker LINKS sandq_member)

add_executable(judge_jobs judge_jobs.c)
sandq_target(judge_jobs SEES common)
target_link_libraries(judge_jobs PRIVATE sandq_protocol)
set_target_properties(judge_jobs PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
