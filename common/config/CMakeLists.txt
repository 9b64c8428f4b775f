# The table of settings, and the program that prints its page of the manual.
sandq_library(USES common/base)
sandq_program(settings-reference)
set_target_properties(settings-reference PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/common)
