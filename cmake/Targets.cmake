# Each folder of sources is one target, which can include only its own headers and those of folders below it.
#
# Headers are included by their path from the root, as in "common/base/error.h", but the root is on no include
# path. Each folder gets a view instead: a folder in the build with links to its own headers, which it hands on
# to the targets that use it. A folder may use only folders that were added before it, so no circle can be
# declared, and an include that was not declared does not compile.

# sandq_compile(TARGET [NO_SANITIZERS]) gives a target the project's warnings, definitions and sanitizers.
function(sandq_compile target)
  cmake_parse_arguments(ARG "NO_SANITIZERS" "" "" ${ARGN})
  target_compile_definitions(${target} PRIVATE _GNU_SOURCE SANDQ_VERSION="${PROJECT_VERSION}")
  target_compile_options(${target} PRIVATE
    -Wall -Wextra -Wshadow -Wformat=2 -Wvla -Wstrict-prototypes -Wmissing-prototypes
    -Werror=implicit-function-declaration -fstack-protector-strong -ffile-prefix-map=${PROJECT_SOURCE_DIR}/=)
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

# The library of a folder is named after its path: sandq_common_base for common/base.
function(sandq_target_of folder variable)
  string(REPLACE / _ name ${folder})
  set(${variable} sandq_${name} PARENT_SCOPE)
endfunction()

# sandq_use(TARGET [GUEST] folder...) lets a target include and link those folders, and all that they use.
function(sandq_use target)
  cmake_parse_arguments(ARG "GUEST" "" "" ${ARGN})
  file(RELATIVE_PATH user ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  foreach(folder IN LISTS ARG_UNPARSED_ARGUMENTS)
    sandq_target_of(${folder} used)
    if(NOT TARGET ${used})
      message(FATAL_ERROR "${user} uses ${folder}, which is not below it. A folder may use only those added before it.")
    endif()
    if(ARG_GUEST)
      string(APPEND used _guest)
      if(NOT TARGET ${used})
        message(FATAL_ERROR "${user} runs inside a sandbox, but it uses ${folder}, which is not marked GUEST.")
      endif()
    endif()
    target_link_libraries(${target} PUBLIC ${used})
  endforeach()
endfunction()

# Makes the view of the current folder, and gives its path.
function(sandq_view variable)
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  sandq_target_of(${folder} name)
  set(view ${PROJECT_BINARY_DIR}/views/${name})
  file(REMOVE_RECURSE ${view})
  file(MAKE_DIRECTORY ${view}/${folder})
  file(GLOB headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} *.h)
  foreach(header IN LISTS headers)
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${header} ${view}/${header} SYMBOLIC)
  endforeach()
  file(GLOB sources *.c *.h)
  set_property(GLOBAL APPEND PROPERTY sandq_sources ${sources})
  set(${variable} ${view} PARENT_SCOPE)
endfunction()

# sandq_library([GUEST] [USES folder...] [LINKS library...] [EMBEDS symbol file...])
#
# Makes a static library of the current folder's C files, other than main.c, and sets `library` to its name.
# GUEST builds it a second time for the programs that run inside a sandbox: without sanitizers and without LINKS,
# since an image may have nothing but libc. EMBEDS takes pairs, as sandq_embed() does.
function(sandq_library)
  cmake_parse_arguments(ARG "GUEST" "" "USES;LINKS;EMBEDS" ${ARGN})
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  sandq_target_of(${folder} library)
  sandq_view(view)
  file(GLOB sources CONFIGURE_DEPENDS *.c)
  list(FILTER sources EXCLUDE REGEX "/main\\.c$")

  add_library(${library} STATIC EXCLUDE_FROM_ALL ${sources})
  sandq_compile(${library})
  sandq_use(${library} ${ARG_USES})
  target_link_libraries(${library} PUBLIC ${ARG_LINKS})
  set(targets ${library})
  if(ARG_GUEST)
    add_library(${library}_guest STATIC EXCLUDE_FROM_ALL ${sources})
    sandq_compile(${library}_guest NO_SANITIZERS)
    sandq_use(${library}_guest GUEST ${ARG_USES})
    set_target_properties(${library}_guest PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
    list(APPEND targets ${library}_guest)
  endif()
  foreach(target IN LISTS targets)
    target_include_directories(${target} PUBLIC ${view})
    sandq_embed(${target} ${ARG_EMBEDS})
  endforeach()
  set(library ${library} PARENT_SCOPE)
endfunction()

# sandq_program(NAME [GUEST] [MODULE] [USES folder...] [EMBEDS symbol file...])
#
# Makes a program, or with MODULE a library for dlopen(), of the current folder's C files. In a folder that has
# called sandq_library(), the program is main.c and that library, so that unit tests can link the rest.
function(sandq_program name)
  cmake_parse_arguments(ARG "GUEST;MODULE" "" "USES;EMBEDS" ${ARGN})
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  sandq_target_of(${folder} library)
  if(TARGET ${library})
    set(sources main.c)
    list(APPEND ARG_USES ${folder})
  else()
    file(GLOB sources CONFIGURE_DEPENDS *.c)
    sandq_view(view)
  endif()

  if(ARG_MODULE)
    add_library(${name} MODULE ${sources})
    set_target_properties(${name} PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  else()
    add_executable(${name} ${sources})
  endif()
  target_include_directories(${name} PRIVATE ${view})
  sandq_embed(${name} ${ARG_EMBEDS})
  if(ARG_GUEST)
    sandq_compile(${name} NO_SANITIZERS)
    sandq_use(${name} GUEST ${ARG_USES})
    target_link_options(${name} PRIVATE -s)
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  else()
    sandq_compile(${name})
    sandq_use(${name} ${ARG_USES})
  endif()
endfunction()

# sandq_add_folders(folder...) adds folders from the lowest to the highest.
function(sandq_add_folders)
  foreach(folder IN LISTS ARGN)
    add_subdirectory(${folder})
  endforeach()
endfunction()

# A relative include would get past the views, so the build refuses one. Call it after the last folder.
function(sandq_check_includes)
  get_property(sources GLOBAL PROPERTY sandq_sources)
  file(WRITE ${PROJECT_BINARY_DIR}/views/sources "${sources}")
  set(script ${PROJECT_SOURCE_DIR}/cmake/CheckIncludes.cmake)
  add_custom_command(OUTPUT views/checked
    COMMAND ${CMAKE_COMMAND} -DLIST=views/sources -P ${script}
    COMMAND ${CMAKE_COMMAND} -E touch views/checked
    DEPENDS ${sources} ${script} COMMENT "Checking the form of includes" VERBATIM)
  add_custom_target(check_includes ALL DEPENDS views/checked)
endfunction()

# sandq_test_program(NAME SOURCES file... USES folder...) builds a program of the tests.
function(sandq_test_program name)
  cmake_parse_arguments(ARG "" "" "SOURCES;USES" ${ARGN})
  add_executable(${name} ${ARG_SOURCES})
  sandq_compile(${name})
  sandq_use(${name} ${ARG_USES})
  target_include_directories(${name} PRIVATE ${tests_view})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
endfunction()

# sandq_unit_tests(USES folder...) builds each test_*.c of the current folder with cmocka.
function(sandq_unit_tests)
  file(GLOB sources CONFIGURE_DEPENDS test_*.c)
  foreach(source IN LISTS sources)
    get_filename_component(name ${source} NAME_WE)
    sandq_test_program(${name} SOURCES ${source} ${ARGN})
    target_link_libraries(${name} PRIVATE PkgConfig::CMOCKA)
    add_test(NAME ${name} COMMAND ${name})
  endforeach()
endfunction()
