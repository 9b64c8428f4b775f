target_sources(sandq_executor PRIVATE cluster.c files.c prepare.c program.c run.c sessions.c)
