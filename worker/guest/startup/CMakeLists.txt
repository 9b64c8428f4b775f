# The files that Python and Bash read before a job's code.
sandq_add_folders(python)
sandq_library(GUEST
  USES worker/guest/channel
  EMBEDS
    python_module sandq-python
    bash_startup startup.sh)
