sandq_unit_tests(USES client/cli/batch)

# One user of the library, linked both ways. The end-to-end tests run them.
foreach(linkage shared static)
  sandq_test_program(libsandq_user_${linkage} SOURCES libsandq_user.c)
  target_include_directories(libsandq_user_${linkage} PRIVATE ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(libsandq_user_${linkage} PRIVATE PkgConfig::CMOCKA)
endforeach()
target_link_libraries(libsandq_user_shared PRIVATE sandq_shared)
target_link_libraries(libsandq_user_static PRIVATE ${PROJECT_BINARY_DIR}/lib/libsandq.a
  PkgConfig::RDKAFKA PkgConfig::JANSSON PkgConfig::UUID PkgConfig::CRYPTO PkgConfig::ICU PkgConfig::ZLIB
  Threads::Threads m)
add_dependencies(libsandq_user_static sandq_static)
