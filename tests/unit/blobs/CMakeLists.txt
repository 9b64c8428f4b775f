sandq_unit_test(blobs LINKS sandq_executor SEES worker/blobs worker/network)
