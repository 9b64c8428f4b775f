# Large content: tenants' blobs, temporary files, and downloads of URLs.
sandq_add_folders(store)
sandq_library(USES worker/services/blobs/store worker/services/network)
