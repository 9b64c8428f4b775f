target_sources(sandq_sandbox PRIVATE command.c)
target_link_libraries(sandq_sandbox PRIVATE PkgConfig::ARCHIVE)
