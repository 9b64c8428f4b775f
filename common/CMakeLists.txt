set(CMAKE_C_VISIBILITY_PRESET hidden)

# libsandq links these, so they never exit or print.
sandq_add_folders(base config json protocol kafka)

# Only programs link these.
sandq_add_folders(alloc linux log loop daemon http metrics redis member)
