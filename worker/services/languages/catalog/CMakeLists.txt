# The languages' entries, and how an entry's command becomes a program to run.
sandq_library(
  USES common/protocol/validation worker/sandbox
  EMBEDS
    builtin_languages languages.json
    builtin_crash_reports crash_reports.json
    node_driver ../drivers/node.cjs
    headers_driver ../drivers/headers.sh
    classes_driver ../drivers/classes.sh
    python_context_driver ../drivers/context.py
    node_context_driver ../drivers/context.cjs
    node_context_errors ../drivers/context_errors.cjs
    node_context_rewrite ../drivers/context_rewrite.cjs
    bash_context_driver ../drivers/context.sh
    allocations_driver sandq_allocations)
