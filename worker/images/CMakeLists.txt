# Imports images for the native runtime, and keeps them.
sandq_library(USES common/config common/json common/linux worker/guest/channel LINKS PkgConfig::ARCHIVE)
