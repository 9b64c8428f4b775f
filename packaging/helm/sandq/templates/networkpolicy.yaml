{{- if .Values.networkPolicy.enabled }}
{{- range $component := list "dispatcher" "worker" }}
{{- $daemon := dict "root" $ "component" $component }}
{{- $rules := list }}
{{- /* A rule with no peers admits everyone, so an empty list must make no rule. */}}
{{- with $.Values.networkPolicy.from }}
  {{- $rules = append $rules (dict "from" . "ports" (list (dict "port" "http" "protocol" "TCP"))) }}
{{- end }}
{{- /* An endpoint's URL is its credential. */}}
{{- if and (eq $component "worker") $.Values.worker.endpoints.enabled }}
  {{- $rules = append $rules (dict "ports" (list (dict "port" "endpoints" "protocol" "TCP"))) }}
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "sandq.metadata" $daemon | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "sandq.selectorLabels" $daemon | nindent 6 }}
  policyTypes: [Ingress]
  ingress: {{- toYaml $rules | nindent 4 }}
{{- end }}
{{- end }}
