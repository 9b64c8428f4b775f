target_sources(sandq_executor PRIVATE install.c packages.c)
