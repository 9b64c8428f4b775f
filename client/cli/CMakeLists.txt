# Apart from main(), so that unit tests can link it. It does not see client/lib: the public header must do.
file(GLOB sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX /main.c$)
add_library(sandq_cli STATIC ${sources})
sandq_target(sandq_cli SEES client/cli common)
target_link_libraries(sandq_cli PUBLIC sandq_objects sandq_program)

sandq_embed(sandq_cli shell_script shell.sh)
sandq_embed(sandq_cli bash_completion completion/sandq.bash)
sandq_embed(sandq_cli zsh_completion completion/_sandq)
sandq_embed(sandq_cli fish_completion completion/sandq.fish)

add_executable(sandq main.c)
sandq_target(sandq SEES client/cli common)
target_link_libraries(sandq PRIVATE sandq_cli)
install(TARGETS sandq)

install(FILES completion/sandq.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME sandq)
install(FILES completion/_sandq DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/vendor-completions)
install(FILES completion/sandq.fish DESTINATION ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d)
