target_link_libraries(sandq_sandbox PRIVATE PkgConfig::CURL)
