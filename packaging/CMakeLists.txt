# Manual pages and systemd units, and the .deb that `cpack` makes of all that is installed.

# A page is its own few sections around the program's --help, so that the two cannot differ.
foreach(page sandq.1 sandq-dispatcher.8 sandq-worker.8)
  get_filename_component(program ${page} NAME_WE)
  string(REGEX MATCH ".$" section ${page})
  add_custom_command(OUTPUT ${page}.gz
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/man/make $<TARGET_FILE:${program}> ${CMAKE_CURRENT_SOURCE_DIR}/man/${page} ${page}.gz
    DEPENDS ${program} man/make man/${page}
    VERBATIM)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${page}.gz DESTINATION ${CMAKE_INSTALL_MANDIR}/man${section})
  list(APPEND pages ${page}.gz)
endforeach()
add_custom_target(manual_pages ALL DEPENDS ${pages})

install(DIRECTORY systemd/ DESTINATION lib/systemd/system)
install(FILES sandq.conf sandq.rules.yml DESTINATION ${CMAKE_INSTALL_DATADIR}/sandq)
install(DIRECTORY ../schemas DESTINATION ${CMAKE_INSTALL_DATADIR}/sandq)
install(DIRECTORY ../docs DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(FILES ../README.md ../CHANGELOG.md DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(FILES ../LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR} RENAME copyright)

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The sandq developers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "runs untrusted code from Kafka in sandboxes")
set(CPACK_PACKAGE_DESCRIPTION "The dispatcher, the worker, the sandq command and libsandq.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON) # which also has it run ldconfig
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
file(GLOB CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA debian/*)

# Jobs on the `host` image have the machine's own languages. Python is the default one.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "passwd, python3")
file(STRINGS ../compose/images/default/packages recommended)
list(REMOVE_ITEM recommended bash python3)
list(JOIN recommended ", " CPACK_DEBIAN_PACKAGE_RECOMMENDS)
include(CPack)
