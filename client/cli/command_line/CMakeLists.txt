# Parsing the command line, and its help and completion.
sandq_library(
  USES client/cli/terminal common/config
  LINKS sandq_api
  EMBEDS bash_completion sandq.bash zsh_completion _sandq fish_completion sandq.fish)

install(FILES sandq.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME sandq)
install(FILES _sandq DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/vendor-completions)
install(FILES sandq.fish DESTINATION ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d)
