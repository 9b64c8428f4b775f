sandq_add_folder(sandq_sandbox)
target_link_libraries(sandq_sandbox PUBLIC PkgConfig::CURL)
