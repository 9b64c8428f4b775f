# How every target is built, and which parts of the tree it may include.

# sandq_target(TARGET [SEES part...] [NO_SANITIZERS])
#
# Headers are included by their path from the root ("common/base/error.h"), but the root is on no include
# path. A target gets a folder of links to the parts that it SEES, so an include that points the wrong way
# does not compile.
function(sandq_target target)
  cmake_parse_arguments(ARG "NO_SANITIZERS" "" "SEES" ${ARGN})
  set(view ${PROJECT_BINARY_DIR}/views/${target})
  file(REMOVE_RECURSE ${view})
  foreach(part IN LISTS ARG_SEES)
    get_filename_component(parent ${view}/${part} DIRECTORY)
    file(MAKE_DIRECTORY ${parent})
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${part} ${view}/${part} SYMBOLIC)
  endforeach()
  target_include_directories(${target} PRIVATE ${view})

  target_compile_definitions(${target} PRIVATE _GNU_SOURCE SANDQ_VERSION="${PROJECT_VERSION}")
  target_compile_options(${target} PRIVATE
    -Wall -Wextra -Wshadow -Wformat=2 -Wvla -Wstrict-prototypes -Wmissing-prototypes
    -fstack-protector-strong -ffile-prefix-map=${PROJECT_SOURCE_DIR}/=)
  if(CMAKE_C_COMPILER_ID MATCHES Clang)
    target_compile_options(${target} PRIVATE -Wno-missing-field-initializers) # it flags libseccomp's macros
  endif()
  if(SANDQ_WERROR)
    target_compile_options(${target} PRIVATE -Werror)
  endif()
  if(SANDQ_SANITIZE AND NOT ARG_NO_SANITIZERS)
    set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
    target_compile_options(${target} PRIVATE ${sanitizers})
    target_link_options(${target} PRIVATE ${sanitizers})
  endif()
  if(SANDQ_FUZZ AND NOT ARG_NO_SANITIZERS)
    target_compile_options(${target} PRIVATE -fsanitize=fuzzer-no-link)
  endif()
endfunction()

# sandq_unit_test(NAME LINKS library... SEES part...) builds test_NAME.c with cmocka.
function(sandq_unit_test name)
  cmake_parse_arguments(ARG "" "" "LINKS;SEES" ${ARGN})
  add_executable(test_${name} test_${name}.c)
  sandq_target(test_${name} SEES common tests/unit ${ARG_SEES})
  target_link_libraries(test_${name} PRIVATE PkgConfig::CMOCKA ${ARG_LINKS})
  set_target_properties(test_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  add_test(NAME ${name} COMMAND test_${name})
endfunction()

# sandq_add_folder(TARGET) adds the C files of the current folder.
function(sandq_add_folder target)
  file(GLOB sources CONFIGURE_DEPENDS *.c)
  target_sources(${target} PRIVATE ${sources})
endfunction()
