# The dashboard and /metrics.
sandq_library(
  USES dispatcher/consumer dispatcher/status
  EMBEDS
    dashboard_index page/index.html
    dashboard_style page/style.css
    dashboard_icon page/icon.svg
    dashboard_page page/page.js
    dashboard_chart page/chart.js
    dashboard_format page/format.js)
