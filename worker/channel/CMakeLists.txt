add_library(sandq_channel STATIC channel.c frame.c tunnel.c)
sandq_target(sandq_channel SEES common/base worker/channel)
target_link_libraries(sandq_channel PUBLIC sandq_base)
