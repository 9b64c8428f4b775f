# sandq_common(NAME SOURCES glob... LINKS library...) is one static library of common/.
function(sandq_common name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LINKS" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS ${ARG_SOURCES})
  add_library(sandq_${name} STATIC ${sources})
  sandq_target(sandq_${name} SEES common)
  set_target_properties(sandq_${name} PROPERTIES C_VISIBILITY_PRESET hidden)
  target_link_libraries(sandq_${name} PUBLIC ${ARG_LINKS})
endfunction()

# libsandq links these, so they never exit or print.
sandq_common(base
  SOURCES base/base64.c base/buffer.c base/clock.c base/digest.c base/error.c base/map.c base/nearest.c
          base/decoder.c base/scratch.c base/text_file.c base/utf8.c
  LINKS PkgConfig::CRYPTO PkgConfig::ZLIB)
sandq_common(config SOURCES config/file.c config/print.c config/settings.c config/table.c LINKS sandq_base)
sandq_common(protocol SOURCES protocol/*.c protocol/shapes/*.c
  LINKS sandq_base PkgConfig::JANSSON PkgConfig::UUID m)
sandq_common(kafka SOURCES kafka/admin.c kafka/kafka.c kafka/security.c LINKS sandq_config sandq_protocol PkgConfig::RDKAFKA)

# Only programs link these.
sandq_common(program SOURCES base/alloc.c base/path.c base/string_list.c config/daemon.c log/log.c LINKS sandq_config)
sandq_common(loop SOURCES loop/*.c LINKS sandq_program PkgConfig::EVENT Threads::Threads)

sandq_common(redis
  SOURCES redis/*.c
  LINKS sandq_loop sandq_protocol PkgConfig::HIREDIS)
if(HIREDIS_SSL_FOUND)
  target_link_libraries(sandq_redis PUBLIC PkgConfig::HIREDIS_SSL)
  target_compile_definitions(sandq_redis PRIVATE SANDQ_REDIS_TLS)
endif()
file(GLOB_RECURSE scripts CONFIGURE_DEPENDS redis/lua/*.lua)
foreach(script IN LISTS scripts)
  get_filename_component(name ${script} NAME_WE)
  sandq_embed(sandq_redis lua_${name} ${script})
endforeach()

sandq_common(metrics SOURCES metrics/*.c LINKS sandq_program sandq_protocol)
sandq_common(member
  SOURCES http/*.c kafka/broker.c kafka/producer.c member/*.c
  LINKS sandq_kafka sandq_metrics sandq_redis)

add_executable(settings-reference config/reference.c)
sandq_target(settings-reference SEES common)
target_link_libraries(settings-reference PRIVATE sandq_config)
set_target_properties(settings-reference PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
