target_sources(sandq_sandbox PRIVATE collection.c environment.c files.c request.c resize.c run.c sandbox.c)
