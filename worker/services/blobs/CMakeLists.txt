# Large content: the blob store, temporary files, and downloads of URLs.
sandq_library(USES worker/services/network)
