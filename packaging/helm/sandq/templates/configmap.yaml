{{- range $component := list "dispatcher" "worker" }}
{{- $daemon := dict "root" $ "component" $component }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "sandq.metadata" $daemon | nindent 2 }}
data: {{- include "sandq.configFiles" $daemon | nindent 2 }}
{{- end }}
