{{- range $component := list "dispatcher" "worker" }}
{{- $account := (get $.Values $component).serviceAccount }}
{{- if $account.create }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "sandq.metadata" (dict "root" $ "component" $component "name" $account.name "annotations" $account.annotations) | nindent 2 }}
automountServiceAccountToken: false
{{- end }}
{{- end }}
