target_sources(sandq_executor PRIVATE languages.c)
sandq_embed(sandq_executor builtin_languages languages.json)
