# Static, so that it runs in any image. It is built from sources rather than from the project's libraries,
# which may be sanitized and which need more than libc.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(sandq-agent
  ${sources}
  ../channel/channel.c ../channel/frame.c ../channel/tunnel.c ../runtime/native/mountinfo.c ../warm/door.c
  ${PROJECT_SOURCE_DIR}/common/base/buffer.c ${PROJECT_SOURCE_DIR}/common/base/error.c
  ${PROJECT_SOURCE_DIR}/common/base/scratch.c)
sandq_target(sandq-agent NO_SANITIZERS SEES common/base worker/agent worker/channel worker/runtime/native worker/warm)
target_link_options(sandq-agent PRIVATE -static-pie -s -Wl,--gc-sections)
set_target_properties(sandq-agent PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
