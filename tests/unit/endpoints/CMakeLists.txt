sandq_unit_test(endpoint_http LINKS sandq_executor SEES worker/endpoints worker/network)
