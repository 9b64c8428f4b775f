# libsandq, as a shared library and as an archive.
set(parts kafka transport batches jobs)
sandq_add_folders(${parts})
sandq_library(USES client/lib/jobs)
list(TRANSFORM parts PREPEND ${library}_)
list(APPEND parts ${library})
list(TRANSFORM parts REPLACE ".+" "$<TARGET_OBJECTS:\\0>" OUTPUT_VARIABLE objects)

# For the project's own programs, which see the public header alone.
add_library(sandq_api INTERFACE)
target_include_directories(sandq_api INTERFACE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(sandq_api INTERFACE $<LINK_ONLY:${library}>)

set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set(soversion 0)

add_library(sandq_shared SHARED ${objects})
sandq_compile(sandq_shared)
target_link_libraries(sandq_shared PRIVATE ${library})
target_link_options(sandq_shared PRIVATE LINKER:--version-script=${exports} LINKER:--as-needed)
set_target_properties(sandq_shared PROPERTIES
  OUTPUT_NAME sandq VERSION ${PROJECT_VERSION} SOVERSION ${soversion} LINK_DEPENDS ${exports})

# An archive has no export list, and names such as buffer_append would clash with its user's. So its parts are
# linked into one object first, in which every name but the API's is made local.
set(archive ${PROJECT_BINARY_DIR}/lib/libsandq.a)
set(common_parts sandq_common_kafka sandq_common_protocol_validation sandq_common_protocol sandq_common_json
  sandq_common_config sandq_common_base)
list(TRANSFORM common_parts REPLACE ".+" "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE common_archives)
add_custom_command(OUTPUT ${archive}
  COMMAND ${CMAKE_LINKER} -r -o sandq.o ${objects} ${common_archives}
  COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=sandq_* sandq.o
  COMMAND ${CMAKE_AR} rcs ${archive} sandq.o
  DEPENDS ${parts} ${objects} ${common_parts}
  COMMAND_EXPAND_LISTS VERBATIM)
add_custom_target(sandq_static ALL DEPENDS ${archive})

install(TARGETS sandq_shared)
install(FILES ${archive} TYPE LIB)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/sandq TYPE INCLUDE)

# How other builds find it. `needed` is what a user of the archive must link too.
set(needed ${RDKAFKA_LIBRARIES} ${JANSSON_LIBRARIES} ${UUID_LIBRARIES} ${CRYPTO_LIBRARIES} ${ZLIB_LIBRARIES}
  ${ICU_LIBRARIES} pthread m)
list(JOIN needed " -l" needed_flags)
string(PREPEND needed_flags -l)
file(RELATIVE_PATH libdir ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_LIBDIR})
file(RELATIVE_PATH includedir ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
file(RELATIVE_PATH prefix_from_pkgconfig /${libdir}/pkgconfig /)
string(REGEX REPLACE /$ "" prefix_from_pkgconfig ${prefix_from_pkgconfig})

function(sandq_pkg_config module libs)
  configure_file(sandq.pc.in ${module}.pc @ONLY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${module}.pc DESTINATION ${libdir}/pkgconfig)
endfunction()
# With the run path, a program also starts where the loader does not know the prefix.
sandq_pkg_config(sandq "-L\${libdir} -Wl,-rpath,\${libdir} -lsandq")
sandq_pkg_config(sandq-static "\${libdir}/libsandq.a ${needed_flags}")

include(CMakePackageConfigHelpers)
configure_package_config_file(sandq-config.cmake.in sandq-config.cmake
  INSTALL_DESTINATION ${libdir}/cmake/sandq PATH_VARS libdir includedir NO_SET_AND_CHECK_MACRO)
write_basic_package_version_file(sandq-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/sandq-config.cmake ${CMAKE_CURRENT_BINARY_DIR}/sandq-config-version.cmake
  DESTINATION ${libdir}/cmake/sandq)
