# What every runtime implements, and what all of them share.
sandq_library(
  USES common/loop common/protocol worker/guest/channel
  LINKS PkgConfig::SECCOMP
  EMBEDS
    agent_program sandq-agent
    native_syscalls syscalls.txt)
