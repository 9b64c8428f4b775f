# Where jobs come from and results go. A front end decides when each job starts.
sandq_add_folders(queue stdio)
