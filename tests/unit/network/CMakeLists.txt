sandq_unit_test(network_rules LINKS sandq_sandbox SEES worker/network)
sandq_unit_test(package_recipes LINKS sandq_executor SEES worker/network worker/packages)
sandq_unit_test(proxy LINKS sandq_sandbox SEES worker/channel worker/network)
sandq_unit_test(proxy_handshake LINKS sandq_sandbox SEES worker/network)
