# The blob store, in a folder or in S3. Every call here blocks.
sandq_library(USES common/config common/http LINKS PkgConfig::XML)
