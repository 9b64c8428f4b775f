# sandq_embed(TARGET symbol file...)
#
# Builds each file into TARGET as `const char symbol[]`, with a NUL after it, and `const size_t symbol_size`.
# In place of a file it takes the name of a target, and then embeds what that target builds.
function(sandq_embed target)
  set(pairs ${ARGN})
  while(pairs)
    list(POP_FRONT pairs symbol file)
    if(TARGET ${file})
      set(path $<TARGET_FILE:${file}>)
    else()
      get_filename_component(path ${file} ABSOLUTE)
      set(file ${path})
    endif()
    # The compiler does not know what the assembler reads, so the source is touched when the file changes.
    set(source ${CMAKE_CURRENT_BINARY_DIR}/embedded/${target}/${symbol}.c)
    file(READ ${PROJECT_SOURCE_DIR}/cmake/embedded.c.in template)
    string(CONFIGURE "${template}" text @ONLY)
    file(GENERATE OUTPUT ${source}.in CONTENT "${text}")
    add_custom_command(OUTPUT ${source} COMMAND ${CMAKE_COMMAND} -E copy ${source}.in ${source}
      DEPENDS ${source}.in ${file} VERBATIM)
    target_sources(${target} PRIVATE ${source})
  endwhile()
endfunction()
