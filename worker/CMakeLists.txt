# From the lowest layer to the highest.
sandq_add_folders(guest images runtime sandbox services executor ops frontend)

sandq_program(sandq-worker USES common/daemon worker/frontend/queue worker/frontend/stdio worker/ops)
install(TARGETS sandq-worker)
