# The command. It links libsandq, but sees only its public header.
sandq_library(
  USES common/alloc common/protocol/validation
  LINKS sandq_api
  EMBEDS
    shell_script shell.sh
    bash_completion completion/sandq.bash
    zsh_completion completion/_sandq
    fish_completion completion/sandq.fish)
sandq_program(sandq)
install(TARGETS sandq)

install(FILES completion/sandq.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME sandq)
install(FILES completion/_sandq DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/vendor-completions)
install(FILES completion/sandq.fish DESTINATION ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d)
