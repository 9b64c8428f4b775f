add_subdirectory(../agent agent)
add_subdirectory(../channel channel)

add_library(sandq_sandbox STATIC
  ../sandbox/collection.c ../sandbox/environment.c ../sandbox/files.c ../sandbox/request.c
  ../sandbox/resize.c ../sandbox/run.c ../sandbox/sandbox.c
  capacity.c runtime.c
  native/cgroup.c native/cgroup_home.c native/cgroup_place.c native/cgroup_tree.c native/cgroup_unified.c
  native/diagnosis.c native/filter.c native/fleet.c native/helper.c native/helper_link.c native/host_image.c
  native/identity.c native/interior.c native/kernel_file.c native/launcher.c native/mountinfo.c
  native/mounts.c native/native.c native/orders.c native/rootfs.c native/stage.c)
sandq_target(sandq_sandbox SEES common worker/channel worker/runtime worker/sandbox)
target_link_libraries(sandq_sandbox
  PUBLIC sandq_channel sandq_config sandq_program sandq_protocol PkgConfig::EVENT
  PRIVATE PkgConfig::SECCOMP)

sandq_embed(sandq_sandbox native_agent ${CMAKE_CURRENT_BINARY_DIR}/agent/sandq-agent DEPENDS sandq-agent)
sandq_embed(sandq_sandbox native_remedy_v1 native/remedy_v1.txt)
sandq_embed(sandq_sandbox native_remedy_v2 native/remedy_v2.txt)
sandq_embed(sandq_sandbox native_syscalls native/syscalls.txt)
