{{- $scaling := .Values.autoscaling }}
{{- if $scaling.enabled }}
{{- $daemon := dict "root" . "component" "worker" }}
{{- $settings := include "sandq.settings" $daemon | fromJson }}
{{- $target := dict "apiVersion" "apps/v1" "kind" "Deployment" "name" (include "sandq.componentName" $daemon) }}
{{- $labels := $scaling.seriesLabels | default (dict "namespace" .Release.Namespace "app_kubernetes_io_instance" .Release.Name) }}
{{- $sessions := min $scaling.sessionsPerWorker (get $settings "max-sessions" | default 1000) | max 1 }}
{{- $matchers := list }}
{{- range $name, $value := $labels }}
  {{- $matchers = append $matchers (printf "%s=%q" $name $value) }}
{{- end }}
{{- /* Every dispatcher reports the whole cluster, and each worker only its own memory. There may be no worker. */}}
{{- $measures := list
  (dict "name" "demand" "perWorker" $settings.slots "query" "max(max_over_time(sandq_demand_slots{%s}[2m]))")
  (dict "name" "sessions" "perWorker" $sessions "query" "max(max_over_time(sandq_cluster_sessions{%s}[2m]))")
  (dict "name" "memory" "perWorker" (int $scaling.memoryPercent) "query" "sum(100 * sandq_memory_used_bytes{%s} / sandq_memory_limit_bytes) or vector(0)") }}
{{- if gt (int $scaling.minReplicas) (int $scaling.maxReplicas) }}
  {{- fail "autoscaling.minReplicas is above autoscaling.maxReplicas" }}
{{- end }}

{{- if eq $scaling.kind "hpa" }}
{{- if not $scaling.minReplicas }}
  {{- fail "autoscaling.minReplicas is 0, and an HPA cannot scale to zero: set autoscaling.kind to keda" }}
{{- end }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{- include "sandq.metadata" $daemon | nindent 2 }}
spec:
  scaleTargetRef: {{- toYaml $target | nindent 4 }}
  minReplicas: {{ int $scaling.minReplicas }}
  maxReplicas: {{ int $scaling.maxReplicas }}
  behavior: {{- toYaml $scaling.behavior | nindent 4 }}
  metrics:
    {{- range $measures }}
    - type: External
      external:
        metric:
          name: {{ get $scaling.hpa (printf "%sMetric" .name) | quote }}
          selector:
            matchLabels: {{- toYaml $labels | nindent 14 }}
        target: {type: AverageValue, averageValue: {{ quote .perWorker }}}
    {{- end }}

{{- else }}
{{- $server := required "autoscaling.keda.serverAddress is not set: give the URL of the Prometheus that scrapes the dispatchers" $scaling.keda.serverAddress }}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {{- include "sandq.metadata" $daemon | nindent 2 }}
spec:
  scaleTargetRef: {{- toYaml $target | nindent 4 }}
  minReplicaCount: {{ int $scaling.minReplicas }}
  maxReplicaCount: {{ int $scaling.maxReplicas }}
  cooldownPeriod: {{ dig "scaleDown" "stabilizationWindowSeconds" 300 $scaling.behavior | int }}
  advanced:
    horizontalPodAutoscalerConfig:
      {{- /* KEDA's own name has a prefix, which could take it past the 63 characters that KEDA allows. */}}
      name: {{ quote $target.name }}
      behavior: {{- toYaml $scaling.behavior | nindent 8 }}
  triggers:
    {{- range $measures }}
    {{- /* An empty answer means that no dispatcher reports, and must not be taken for an idle cluster. */}}
    {{- $metadata := dict
      "serverAddress" $server
      "query" (printf .query (join "," $matchers))
      "threshold" (toString .perWorker)
      "ignoreNullValues" "false" }}
    {{- /* An idle worker uses some memory too, which must not keep the last one from going. */}}
    {{- if eq .name "memory" }}
      {{- $_ := set $metadata "activationThreshold" "100" }}
    {{- end }}
    - type: prometheus
      name: {{ .name }}
      metricType: AverageValue
      metadata: {{- merge $metadata $scaling.keda.metadata | toYaml | nindent 8 }}
      {{- with $scaling.keda.authenticationRef }}
      authenticationRef: {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
{{- end }}
{{- end }}
