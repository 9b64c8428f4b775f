sandq_add_folders(lib cli)
