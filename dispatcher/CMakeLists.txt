# Moves jobs from Kafka to Redis, commits their offsets, and reclaims the work of members that have died.
sandq_library(
  USES common/daemon common/member
  EMBEDS
    dashboard_index dashboard/index.html
    dashboard_style dashboard/style.css
    dashboard_icon dashboard/icon.svg
    dashboard_page dashboard/page.js
    dashboard_chart dashboard/chart.js
    dashboard_format dashboard/format.js)
sandq_program(sandq-dispatcher)
install(TARGETS sandq-dispatcher)
