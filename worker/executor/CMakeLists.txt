target_sources(sandq_executor PRIVATE
  advert.c enclosure.c environment.c executor.c gpus.c policy.c session.c task.c)
