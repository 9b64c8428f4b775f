# librdkafka's handles, security and topics.
sandq_library(USES common/protocol LINKS PkgConfig::RDKAFKA Threads::Threads)
