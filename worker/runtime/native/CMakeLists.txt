# The native runtime's side in the worker. Its helper process does all that blocks.
sandq_add_folders(cgroups rootfs warm helper)
sandq_library(USES worker/images worker/runtime/native/helper EMBEDS native_helper sandq-helper)
