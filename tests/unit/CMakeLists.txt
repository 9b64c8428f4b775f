sandq_add_folders(common dispatcher guest runtime sandbox services executor ops client)
