# endpoint.*, and a session's desktop.
sandq_library(
  USES worker/ops/steps worker/services/endpoints
  EMBEDS
    desktop_script desktop.py
    desktop_page desktop.html)
