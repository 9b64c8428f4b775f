{{- range $component := list "dispatcher" "worker" }}
{{- $daemon := dict "root" $ "component" $component }}
{{- $budget := (get $.Values $component).podDisruptionBudget }}
{{- if $budget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "sandq.metadata" $daemon | nindent 2 }}
spec:
  maxUnavailable: {{ toJson $budget.maxUnavailable }}
  {{- /* In an outage of Kafka or Redis no worker is ready, but each still has its sessions. */}}
  unhealthyPodEvictionPolicy: {{ eq $component "worker" | ternary "IfHealthyBudget" "AlwaysAllow" }}
  selector:
    matchLabels: {{- include "sandq.selectorLabels" $daemon | nindent 6 }}
{{- end }}
{{- end }}
