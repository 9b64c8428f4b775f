sandq_add_folder(sandq_sandbox)
target_link_libraries(sandq_sandbox PRIVATE PkgConfig::ARCHIVE PkgConfig::CRYPTO)
