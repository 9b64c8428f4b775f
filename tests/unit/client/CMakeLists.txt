foreach(name printer splitter)
  sandq_unit_test(${name} LINKS sandq_cli SEES client/cli)
endforeach()

# One user of the library, linked both ways. The end-to-end tests run them.
foreach(linkage shared static)
  add_executable(libsandq_user_${linkage} libsandq_user.c)
  sandq_target(libsandq_user_${linkage})
  target_include_directories(libsandq_user_${linkage} PRIVATE ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(libsandq_user_${linkage} PRIVATE PkgConfig::CMOCKA)
  set_target_properties(libsandq_user_${linkage} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
endforeach()
target_link_libraries(libsandq_user_shared PRIVATE sandq_shared)
target_link_libraries(libsandq_user_static PRIVATE ${PROJECT_BINARY_DIR}/lib/libsandq.a
  PkgConfig::RDKAFKA PkgConfig::JANSSON PkgConfig::UUID PkgConfig::CRYPTO PkgConfig::ZLIB Threads::Threads m)
add_dependencies(libsandq_user_static sandq_static)
