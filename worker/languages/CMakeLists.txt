sandq_add_folder(sandq_executor)
sandq_embed(sandq_executor builtin_languages languages.json)
sandq_embed(sandq_executor node_driver drivers/node.cjs)
sandq_embed(sandq_executor headers_driver drivers/headers.sh)
sandq_embed(sandq_executor classes_driver drivers/classes.sh)
sandq_embed(sandq_executor builtin_crash_reports crash_reports.json)

# The linker of any image must be able to read it, so it is plain machine code.
add_library(sandq_allocations STATIC drivers/allocations.c)
sandq_target(sandq_allocations NO_SANITIZERS)
target_compile_options(sandq_allocations PRIVATE -O2 -g0 -fno-lto -fno-stack-protector)
sandq_embed(sandq_executor allocations_driver ${CMAKE_CURRENT_BINARY_DIR}/libsandq_allocations.a
  DEPENDS sandq_allocations)
