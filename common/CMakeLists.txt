# sandq_common(NAME SOURCES file... LINKS library...) is one static library of common/.
function(sandq_common name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LINKS" ${ARGN})
  add_library(sandq_${name} STATIC ${ARG_SOURCES})
  sandq_target(sandq_${name} SEES common)
  set_target_properties(sandq_${name} PROPERTIES C_VISIBILITY_PRESET hidden)
  target_link_libraries(sandq_${name} PUBLIC ${ARG_LINKS})
endfunction()

# libsandq links these, so they never exit or print.
sandq_common(base
  SOURCES base/base64.c base/buffer.c base/clock.c base/digest.c base/error.c base/map.c base/nearest.c
          base/utf8.c
  LINKS PkgConfig::CRYPTO)
sandq_common(config SOURCES config/file.c config/settings.c config/table.c LINKS sandq_base)
sandq_common(protocol
  SOURCES protocol/job.c protocol/job_shapes.c protocol/json_text.c protocol/limits.c protocol/ops.c
          protocol/output.c protocol/problem.c protocol/result.c protocol/shape.c protocol/topics.c
          protocol/usage.c protocol/cluster.c protocol/needs.c
          protocol/sandbox_wish.c protocol/session_key.c protocol/verdict.c
  LINKS sandq_base PkgConfig::JANSSON PkgConfig::UUID m)
sandq_common(kafka SOURCES kafka/admin.c kafka/kafka.c LINKS sandq_config sandq_protocol PkgConfig::RDKAFKA)

# Only programs link these.
sandq_common(program SOURCES base/alloc.c base/string_list.c config/daemon.c log/log.c LINKS sandq_config)
sandq_common(loop SOURCES loop/loop.c loop/offload.c LINKS sandq_program PkgConfig::EVENT Threads::Threads)

sandq_common(redis
  SOURCES redis/address.c redis/calls.c redis/command.c redis/link.c redis/scripts.c redis/store.c redis/stored.c
  LINKS sandq_loop sandq_protocol PkgConfig::HIREDIS)
file(GLOB_RECURSE scripts CONFIGURE_DEPENDS redis/lua/*.lua)
foreach(script IN LISTS scripts)
  get_filename_component(name ${script} NAME_WE)
  sandq_embed(sandq_redis lua_${name} ${script})
endforeach()

sandq_common(member
  SOURCES http/server.c kafka/broker.c member/member.c member/outbox.c
  LINKS sandq_kafka sandq_redis)
