target_sources(sandq_sandbox PRIVATE network.c)
