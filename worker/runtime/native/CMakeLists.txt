target_sources(sandq_sandbox PRIVATE
  attach.c beneath.c cgroup.c cgroup_home.c cgroup_place.c cgroup_tree.c cgroup_unified.c diagnosis.c filter.c
  fleet.c gpu.c graft.c helper.c helper_link.c host_image.c host_layer.c identity.c idmap.c interior.c
  kernel_file.c launcher.c layers.c layout.c mountinfo.c mounts.c native.c orders.c rootfs.c stage.c supplier.c
  volume.c)
target_link_libraries(sandq_sandbox PRIVATE PkgConfig::SECCOMP)
sandq_embed(sandq_sandbox native_remedy_v1 remedy_v1.txt)
sandq_embed(sandq_sandbox native_remedy_v2 remedy_v2.txt)
sandq_embed(sandq_sandbox native_syscalls syscalls.txt)
