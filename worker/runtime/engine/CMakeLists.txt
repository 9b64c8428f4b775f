# The runtime for Docker and Podman.
sandq_add_folders(api)
sandq_library(
  USES worker/runtime/driver worker/runtime/engine/api
  LINKS PkgConfig::ARCHIVE
  EMBEDS container_config_json container_config.json)
