# The tests' own headers, for sandq_test_program().
set(tests_view ${PROJECT_BINARY_DIR}/views/tests)
file(MAKE_DIRECTORY ${tests_view})
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${tests_view}/tests SYMBOLIC)

if(SANDQ_TESTS)
  add_subdirectory(unit)
endif()
add_subdirectory(fuzz)
