sandq_add_folder(sandq_executor)
target_link_libraries(sandq_executor PUBLIC PkgConfig::XML)
