sandq_unit_tests(USES worker/services/blobs worker/services/endpoints worker/services/languages worker/services/packages)
