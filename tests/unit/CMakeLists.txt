add_subdirectory(common)
add_subdirectory(runtime)
add_subdirectory(client)
add_subdirectory(dispatcher)
