# What jobs use besides their sandbox. No service knows a task.
sandq_add_folders(tool_config network blobs mirror packages languages endpoints)
