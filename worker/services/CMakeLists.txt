# What jobs use besides their sandbox. No service knows a task.
sandq_add_folders(network blobs mirror packages languages endpoints)
