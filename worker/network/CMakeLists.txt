target_sources(sandq_sandbox PRIVATE
  address.c connection.c destination.c dial.c gateway.c http.c network.c proxy.c resolver.c rules.c socks.c)
target_link_libraries(sandq_sandbox PUBLIC PkgConfig::CURL)
