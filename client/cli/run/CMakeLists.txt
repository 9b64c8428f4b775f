# The commands run, exec and shell.
sandq_library(USES client/cli/request EMBEDS shell_script shell.sh)
