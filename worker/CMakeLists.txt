add_subdirectory(runtime)

add_library(sandq_executor STATIC
  executor/environment.c executor/executor.c executor/session.c executor/task.c
  languages/languages.c
  ops/cluster.c ops/files.c ops/prepare.c ops/program.c ops/sessions.c)
sandq_target(sandq_executor SEES
  common/base common/config common/log common/loop common/protocol
  worker/executor worker/languages worker/ops worker/runtime worker/sandbox)
sandq_embed(sandq_executor builtin_languages languages/languages.json)
target_link_libraries(sandq_executor PUBLIC sandq_sandbox sandq_protocol sandq_loop)

add_executable(sandq-worker main.c queue/queue_front.c stdio/schedule.c stdio/stdio_front.c)
sandq_target(sandq-worker SEES common worker)
target_link_libraries(sandq-worker PRIVATE sandq_executor sandq_member)
install(TARGETS sandq-worker)
