# The process that makes and removes native sandboxes.
sandq_library(USES worker/runtime/native/cgroups worker/runtime/native/warm)

# Each library that it loads, and each symbol bound late, would cost every sandbox.
sandq_program(sandq-helper)
target_link_options(sandq-helper PRIVATE LINKER:--as-needed LINKER:-z,now)
set_target_properties(sandq-helper PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
