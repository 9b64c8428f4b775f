target_sources(sandq_executor PRIVATE
  cache.c cache_store.c catalog.c entry_shape.c invocation.c java_names.c languages.c survey.c template.c
  version.c visit.c)
sandq_embed(sandq_executor builtin_languages languages.json)
sandq_embed(sandq_executor node_driver drivers/node.cjs)
