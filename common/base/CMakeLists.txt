# Errors, buffers, text, time and digests.
sandq_library(GUEST LINKS PkgConfig::CRYPTO PkgConfig::ICU PkgConfig::ZLIB)
