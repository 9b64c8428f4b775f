{{- with .Values.metrics.podMonitor }}
{{- if .enabled }}
# One monitor for both daemons gives them one `job` label, which the alert rules take for one cluster.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{- include "sandq.metadata" (dict "root" $ "labels" .labels) | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "sandq.selectorLabels" (dict "root" $) | nindent 6 }}
  podTargetLabels: [app.kubernetes.io/instance, app.kubernetes.io/component]
  podMetricsEndpoints:
    - {port: http, path: /metrics, interval: {{ quote .interval }}}
{{- end }}
{{- end }}
