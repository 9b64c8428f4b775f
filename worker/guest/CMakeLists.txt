# All that runs inside a sandbox. It needs nothing but libc.
set(CMAKE_C_VISIBILITY_PRESET hidden)
sandq_add_folders(channel confine startup warm agent)
