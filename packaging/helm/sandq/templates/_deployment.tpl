{{/*
What the Deployments of both daemons share. It also takes `port`, `graceSeconds` and `command`, and optionally
`replicas`, `env`, `ports`, `preStop`, `volumes` and `volumeMounts`.
*/}}
{{- define "sandq.deployment" -}}
{{- $values := .root.Values -}}
{{- $own := get $values .component -}}
{{- $daemon := pick . "root" "component" -}}
{{- $selector := include "sandq.selectorLabels" $daemon | fromYaml -}}
{{- $secrets := include "sandq.overlay" (merge (dict "key" "secretFiles") $daemon) | fromJson -}}
{{- $annotations := dict "checksum/config" (include "sandq.configFiles" $daemon | sha256sum) -}}
{{- if and $values.metrics.annotations (not $values.metrics.podMonitor.enabled) -}}
  {{- $_ := merge $annotations (dict "prometheus.io/scrape" "true" "prometheus.io/port" (toString .port)) -}}
{{- end -}}
{{- range $own.extraEnv -}}
  {{- if regexMatch "^SANDQ_|^AWS_(SECRET_ACCESS_KEY|SESSION_TOKEN)$" .name -}}
    {{- fail (printf "%s.extraEnv has %s: give that in settings, or in secretFiles if it is a secret" $.component .name) -}}
  {{- end -}}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "sandq.metadata" $daemon | nindent 2 }}
spec:
  {{- if hasKey . "replicas" }}
  replicas: {{ int .replicas }}
  {{- end }}
  {{- if eq $own.strategy.type "Recreate" }}
  strategy: {type: Recreate}
  {{- else }}
  strategy: {{- toYaml $own.strategy | nindent 4 }}
  {{- end }}
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      {{- /* The chart's version is left out, so that a new chart alone ends no session. */}}
      labels: {{- merge (deepCopy $selector) $own.podLabels $values.commonLabels | toYaml | nindent 8 }}
      annotations: {{- merge $annotations $own.podAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "sandq.serviceAccountName" $daemon | quote }}
      automountServiceAccountToken: false
      {{- /* A Service whose name starts with sandq would add SANDQ_* variables. */}}
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ int64 .graceSeconds }}
      securityContext: {{- toYaml $own.podSecurityContext | nindent 8 }}
      {{- range $key, $value := merge (pick $own "nodeSelector" "tolerations" "affinity" "priorityClassName" "runtimeClassName" "initContainers") (pick $values "imagePullSecrets") }}
      {{- with $value }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- with $own.topologySpreadConstraints }}
      topologySpreadConstraints:
        {{- range . }}
        - {{ hasKey . "labelSelector" | ternary . (merge (dict "labelSelector" (dict "matchLabels" $selector)) .) | toJson }}
        {{- end }}
      {{- end }}
      containers:
        - name: {{ .component }}
          {{- include "sandq.image" $daemon | nindent 10 }}
          command: {{- toYaml .command | nindent 12 }}
          env:
            - {name: SANDQ_CONFIG, value: /etc/sandq/config/sandq.conf}
            - {name: SANDQ_HTTP, value: {{ include "sandq.listenAddress" . | quote }}}
            {{- with concat (.env | default list) $own.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: http, containerPort: {{ .port }}}
            {{- with .ports }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- range $probe, $path := dict "startupProbe" "/healthz" "livenessProbe" "/livez" "readinessProbe" "/readyz" }}
          {{ $probe }}:
            httpGet: {path: {{ $path }}, port: http}
            {{- with get $own $probe }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- end }}
          {{- with .preStop }}
          lifecycle:
            preStop:
              exec:
                command: {{- toYaml . | nindent 18 }}
          {{- end }}
          {{- /* `kubectl describe pod` then shows why a daemon refused its settings. */}}
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{- toYaml $own.resources | nindent 12 }}
          securityContext: {{- toYaml $own.securityContext | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/sandq/config, readOnly: true}
            {{- if $secrets }}
            {{- /* A whole folder is mounted, since the kubelet does not update a file that is mounted by subPath. */}}
            - {name: secrets, mountPath: /etc/sandq/secrets, readOnly: true}
            {{- end }}
            {{- with concat (.volumeMounts | default list) $own.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ include "sandq.componentName" $daemon | quote }}}
        {{- with $secrets }}
        - name: secrets
          projected:
            defaultMode: {{ 0440 }}
            sources:
              {{- range $setting, $secret := . }}
              - secret:
                  name: {{ quote $secret.name }}
                  items: [{key: {{ quote $secret.key }}, path: {{ quote $setting }}}]
              {{- end }}
        {{- end }}
        {{- with concat (.volumes | default list) $own.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end -}}

{{/* Takes `root` and `port`. */}}
{{- define "sandq.listenAddress" -}}
{{ if .root.Values.ipv6 }}[::]{{ end }}:{{ .port }}
{{- end -}}
