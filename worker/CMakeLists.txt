# sandq_worker_part(NAME) is a static library that the folders below add their sources to.
function(sandq_worker_part name)
  cmake_parse_arguments(ARG "" "" "SEES;LINKS" ${ARGN})
  add_library(${name} STATIC)
  sandq_target(${name} SEES common/base common/config common/log common/loop common/protocol ${ARG_SEES})
  target_link_libraries(${name} PUBLIC sandq_loop sandq_protocol ${ARG_LINKS})
endfunction()

sandq_worker_part(sandq_sandbox
  SEES worker/channel worker/images worker/network worker/runtime worker/sandbox
  LINKS sandq_channel)
foreach(folder agent channel images network runtime sandbox warm startup)
  add_subdirectory(${folder})
endforeach()

sandq_worker_part(sandq_executor
  SEES worker/executor worker/languages worker/network worker/ops worker/packages worker/runtime worker/sandbox
       worker/blobs worker/channel worker/contexts worker/endpoints worker/images worker/judge
  LINKS sandq_sandbox)
foreach(folder blobs contexts endpoints executor judge languages ops packages)
  add_subdirectory(${folder})
endforeach()

file(GLOB fronts CONFIGURE_DEPENDS queue/*.c stdio/*.c)
add_executable(sandq-worker main.c ${fronts})
sandq_target(sandq-worker SEES common worker)
target_link_libraries(sandq-worker PRIVATE sandq_executor sandq_member)
install(TARGETS sandq-worker)
