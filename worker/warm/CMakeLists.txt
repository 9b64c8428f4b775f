# Loaded into the host's Python, which provides the symbols that it leaves undefined. Like the agent, it is
# built from sources and needs only libc.
file(GLOB sources CONFIGURE_DEPENDS template/*.c)
add_library(sandq-warm MODULE ${sources} door.c ../agent/child.c ../agent/confine.c ../agent/grants.c)
sandq_target(sandq-warm NO_SANITIZERS SEES common/base worker/agent worker/channel worker/warm)
sandq_embed(sandq-warm warm_template template/template.py)
sandq_embed(sandq-warm warm_trial template/trial.py)
target_link_options(sandq-warm PRIVATE -s)
set_target_properties(sandq-warm PROPERTIES
  PREFIX "" C_VISIBILITY_PRESET hidden LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# The helper's part.
add_library(sandq_keeper STATIC
  door.c keeper.c quarters.c template_pool.c template_process.c
  ../agent/confine.c ../agent/grants.c ../agent/proc_file.c ../sandbox/environment.c)
sandq_target(sandq_keeper SEES common worker)
target_link_libraries(sandq_keeper PUBLIC sandq_native)
target_link_libraries(sandq_native PUBLIC sandq_keeper)
sandq_embed(sandq_keeper warm_library ${CMAKE_CURRENT_BINARY_DIR}/sandq-warm.so DEPENDS sandq-warm)
