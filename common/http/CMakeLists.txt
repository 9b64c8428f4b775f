# All HTTP code that is shared: a server, URLs, message heads, and libcurl on the event loop.
sandq_library(USES common/log common/loop LINKS PkgConfig::CURL)
