# What the helper is made of. The worker links the few parts that it shares.
add_library(sandq_native STATIC
  ../capacity.c attach.c beneath.c cgroup.c cgroup_home.c cgroup_place.c cgroup_tree.c cgroup_unified.c filter.c
  fleet.c gpu.c graft.c host_image.c host_layer.c identity.c idmap.c interior.c kernel_file.c launcher.c
  layers.c layout.c mountinfo.c mounts.c orders.c rootfs.c skeleton.c stage.c supplier.c volume.c)
sandq_target(sandq_native SEES common/base common/config common/protocol worker/channel worker/runtime worker/warm)
target_link_libraries(sandq_native PUBLIC sandq_channel sandq_program PkgConfig::JANSSON PkgConfig::SECCOMP)
sandq_embed(sandq_native native_syscalls syscalls.txt)
sandq_embed(sandq_native native_stage_agent ${PROJECT_BINARY_DIR}/worker/agent/sandq-agent DEPENDS sandq-agent)

# Each library that it loads, and each symbol bound late, would cost every sandbox.
add_executable(sandq-helper helper_main.c)
sandq_target(sandq-helper
  SEES common/base common/config common/log common/protocol worker/channel worker/runtime worker/warm)
target_link_libraries(sandq-helper PRIVATE sandq_native)
target_link_options(sandq-helper PRIVATE LINKER:--as-needed LINKER:-z,now)
set_target_properties(sandq-helper PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

target_sources(sandq_sandbox PRIVATE diagnosis.c helper.c helper_link.c native.c)
target_link_libraries(sandq_sandbox PUBLIC sandq_native)
sandq_embed(sandq_sandbox native_helper ${CMAKE_CURRENT_BINARY_DIR}/sandq-helper DEPENDS sandq-helper)
sandq_embed(sandq_sandbox native_remedy_v1 remedy_v1.txt)
sandq_embed(sandq_sandbox native_remedy_v2 remedy_v2.txt)
