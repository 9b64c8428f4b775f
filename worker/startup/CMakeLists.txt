# An extension module for any image's CPython, with glibc or musl. So it is linked against neither, and uses
# only functions that both have under one name.
file(GLOB sources CONFIGURE_DEPENDS python/*.c)
add_library(sandq-python MODULE ${sources})
sandq_target(sandq-python NO_SANITIZERS SEES common/base worker/agent worker/channel worker/startup)
sandq_embed(sandq-python module_body python/module.py)
sandq_embed(sandq-python import_next python/import_next.py)
target_compile_options(sandq-python PRIVATE -U_FORTIFY_SOURCE)
target_link_options(sandq-python PRIVATE -s -nostdlib -Wl,-z,noseparate-code)
set_target_properties(sandq-python PROPERTIES
  PREFIX "" C_VISIBILITY_PRESET hidden LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# For worker/agent/startup_files.h.
foreach(target sandq-agent sandq_keeper)
  sandq_embed(${target} python_module ${CMAKE_CURRENT_BINARY_DIR}/sandq-python.so DEPENDS sandq-python)
  sandq_embed(${target} bash_startup startup.sh)
endforeach()
