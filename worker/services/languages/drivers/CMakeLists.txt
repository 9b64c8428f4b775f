# It is linked into jobs' programs. The linker of any image must be able to read it, so it is plain machine code.
add_library(sandq_allocations STATIC allocations.c)
sandq_compile(sandq_allocations NO_SANITIZERS)
target_compile_options(sandq_allocations PRIVATE -O2 -g0 -fno-lto -fno-stack-protector)
