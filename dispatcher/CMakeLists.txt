add_library(sandq_dispatch STATIC answers.c commits.c dispatcher.c intake.c offsets.c partition.c screening.c)
sandq_target(sandq_dispatch SEES common dispatcher)
target_link_libraries(sandq_dispatch PUBLIC sandq_member)

add_executable(sandq-dispatcher main.c)
sandq_target(sandq-dispatcher SEES common dispatcher)
target_link_libraries(sandq-dispatcher PRIVATE sandq_dispatch)
install(TARGETS sandq-dispatcher)
