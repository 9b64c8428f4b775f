# JSON as text, beyond what jansson does.
sandq_library(USES common/base LINKS PkgConfig::JANSSON m)
