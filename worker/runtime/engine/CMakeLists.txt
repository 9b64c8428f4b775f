target_sources(sandq_sandbox PRIVATE
  api.c attachment.c blueprint.c box.c checkup.c claims.c demux.c engine.c engine_url.c floor_plan.c kit.c
  kit_archive.c libpod.c monitor.c pulls.c registry.c resources.c spares.c tenancy.c transfers.c waiters.c)
target_link_libraries(sandq_sandbox PRIVATE PkgConfig::ARCHIVE PkgConfig::CURL)
sandq_embed(sandq_sandbox engine_blueprint blueprint.json)
