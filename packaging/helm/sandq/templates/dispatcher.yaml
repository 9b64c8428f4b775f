{{- $daemon := dict "root" . "component" "dispatcher" -}}
{{ include "sandq.deployment" (merge (dict
  "port" 7400
  "replicas" .Values.dispatcher.replicas
  "graceSeconds" 60
  "command" (list "sandq-dispatcher")) $daemon) }}
---
apiVersion: v1
kind: Service
metadata: {{- include "sandq.metadata" (merge (pick .Values.dispatcher.service "annotations") $daemon) | nindent 2 }}
spec:
  type: {{ .Values.dispatcher.service.type }}
  # The dashboard and the metrics are wanted most during an outage, when no pod is ready.
  publishNotReadyAddresses: true
  selector: {{- include "sandq.selectorLabels" $daemon | nindent 4 }}
  ports:
    - {name: http, port: 7400, targetPort: http}
