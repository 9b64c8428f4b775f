# Moves jobs from Kafka to Redis, commits their offsets, and reclaims the work of members that have died.
sandq_add_folders(flows fetch partition consumer status dashboard)
sandq_program(sandq-dispatcher USES common/daemon dispatcher/dashboard)
install(TARGETS sandq-dispatcher)
