sandq_add_folder(sandq_sandbox)
sandq_embed(sandq_sandbox native_agent ${PROJECT_BINARY_DIR}/worker/agent/sandq-agent DEPENDS sandq-agent)
add_subdirectory(engine)
add_subdirectory(native)
