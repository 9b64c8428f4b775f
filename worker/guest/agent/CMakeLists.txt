# PID 1 of every sandbox. It is static, so that it runs in any image.
sandq_add_folders(files usage setup processes ports)
sandq_program(sandq-agent GUEST USES worker/guest/agent/ports worker/guest/agent/setup)
target_link_options(sandq-agent PRIVATE -static-pie -Wl,--gc-sections)
