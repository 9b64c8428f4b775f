# Jobs, results and events as data.
sandq_library(USES common/config common/json LINKS PkgConfig::UUID)
sandq_add_folders(validation)
