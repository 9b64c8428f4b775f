sandq_add_folder(sandq_sandbox)
target_link_libraries(sandq_sandbox PRIVATE PkgConfig::ARCHIVE PkgConfig::CURL)
sandq_embed(sandq_sandbox engine_blueprint blueprint.json)
