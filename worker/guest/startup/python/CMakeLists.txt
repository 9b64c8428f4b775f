# An extension module for any image's CPython, with glibc or musl. So it is linked against neither, and uses
# only functions that both have under one name.
sandq_program(sandq-python GUEST MODULE
  USES worker/guest/channel
  EMBEDS
    module_body module.py
    import_next import_next.py)
target_compile_options(sandq-python PRIVATE -U_FORTIFY_SOURCE)
target_link_options(sandq-python PRIVATE -nostdlib -Wl,-z,noseparate-code)
