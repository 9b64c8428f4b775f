# Sending a job and receiving its result, with the files of both.
sandq_library(USES client/cli/command_line common/protocol)
