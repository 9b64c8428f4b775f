# The sandq command. It links libsandq, but sees only its public header.
sandq_add_folders(terminal command_line request batch cp manage run)
sandq_program(sandq USES client/cli/batch client/cli/cp client/cli/manage client/cli/run)
install(TARGETS sandq)
