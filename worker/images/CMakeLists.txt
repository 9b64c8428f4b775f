target_sources(sandq_sandbox PRIVATE
  blob.c command.c draft.c erase.c furnish.c import.c manifest.c store.c tar_stream.c unpack.c)
target_link_libraries(sandq_sandbox PRIVATE PkgConfig::ARCHIVE PkgConfig::CRYPTO)
