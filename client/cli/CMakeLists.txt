pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET GLOBAL zlib)

# Apart from main(), so that unit tests can link it. It does not see client/lib: the public header must do.
add_library(sandq_cli STATIC
  commands.c connection.c decoder.c files.c help.c invocation.c job_fields.c job_reader.c line_check.c
  options.c outcome.c piped_input.c printer.c progress.c request.c run.c sandbox_flags.c session.c splitter.c stall.c
  status.c submit.c table.c terminal.c)
sandq_target(sandq_cli SEES client/cli common)
target_link_libraries(sandq_cli PUBLIC sandq_objects sandq_program PkgConfig::ZLIB)

add_executable(sandq main.c)
sandq_target(sandq SEES client/cli common)
target_link_libraries(sandq PRIVATE sandq_cli)
install(TARGETS sandq)
