# Docker and Podman.
sandq_add_folders(api)
sandq_library(
  USES worker/runtime/driver worker/runtime/engine/api
  LINKS PkgConfig::ARCHIVE
  EMBEDS engine_blueprint blueprint.json)
