sandq_add_folder(sandq_executor)
sandq_embed(sandq_executor python_context_driver drivers/context.py)
sandq_embed(sandq_executor node_context_driver drivers/context.cjs)
sandq_embed(sandq_executor bash_context_driver drivers/context.sh)
