target_sources(sandq_executor PRIVATE install.c installer.c npm.c packages.c pip.c tool_config.c)
