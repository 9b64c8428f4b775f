sandq_add_folder(sandq_executor)
sandq_embed(sandq_executor builtin_languages languages.json)
sandq_embed(sandq_executor node_driver drivers/node.cjs)
