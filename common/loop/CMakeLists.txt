# The event loop, threads for calls that block, and the shares of file descriptors.
sandq_library(USES common/linux LINKS PkgConfig::EVENT Threads::Threads)
