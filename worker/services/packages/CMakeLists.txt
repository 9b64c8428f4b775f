# How pip and npm are run in a sandbox.
sandq_library(
  USES worker/services/mirror worker/services/tool_config
  EMBEDS
    install_transaction_driver drivers/transaction.sh
    pip_install_driver drivers/pip_install.py
    pip_environment_driver drivers/python_environment.py
    pip_probe_driver drivers/import_probe.py
    npm_install_driver drivers/npm_install.cjs)

# The tools know their own default indexes. Asking them here spares every worker's start from it.
function(ask_tool variable)
  if(${variable})
    return()
  endif()
  execute_process(COMMAND env -i "PATH=/usr/bin:$ENV{PATH}" ${ARGN} WORKING_DIRECTORY /
    OUTPUT_VARIABLE output OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET RESULT_VARIABLE failed)
  if(failed)
    set(output "")
    message(WARNING "Cannot find ${variable}, so workers need an index named: see docs/reference/languages.md")
  endif()
  set(${variable} "${output}" CACHE STRING "A default of pip's or npm's own" FORCE)
endfunction()

set(from_pip "from pip._internal.models.index import PyPI as index\nprint")
ask_tool(SANDQ_PUBLIC_PIP_INDEX python3 -c "${from_pip}(index.simple_url)")
ask_tool(SANDQ_PUBLIC_PIP_HOST python3 -c "${from_pip}(index.netloc)")
ask_tool(SANDQ_PUBLIC_PIP_FILES_HOST python3 -c "${from_pip}(index.file_storage_domain)")
ask_tool(SANDQ_PUBLIC_NPM_REGISTRY npm config get registry --userconfig=/dev/null/user --globalconfig=/dev/null/global)

configure_file(public_indexes.h.in generated/public_indexes.h @ONLY)
target_include_directories(${library} PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
