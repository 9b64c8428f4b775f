# The blob store, in a folder or in S3. Every call here blocks.
sandq_library(USES common/config common/http worker/services/tool_config LINKS PkgConfig::XML)
