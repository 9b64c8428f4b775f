# What a toolchain builds once for all jobs, such as precompiled headers.
sandq_library(USES worker/services/languages/catalog)
