{{- $daemon := dict "root" . "component" "worker" -}}
{{- $worker := .Values.worker -}}
{{- $settings := include "sandq.settings" $daemon | fromJson -}}
{{- $stateDir := "/var/lib/sandq-worker" -}}
{{- $isNative := eq ($settings.runtime | default "native") "native" -}}
{{- $pod := dict "root" . "component" "worker" "port" 7500 "command" (list "sandq-worker") -}}

{{- if not .Values.autoscaling.enabled -}}
  {{- $_ := set $pod "replicas" $worker.replicas -}}
{{- end -}}

{{- $added := dig "capabilities" "add" list $worker.securityContext -}}
{{- if and $isNative (has "SYS_ADMIN" $added) (not $worker.securityContext.privileged) -}}
  {{- $_ := set $pod "command" (list "/bin/sh" "-c" (.Files.Get "files/start-worker.sh")) -}}
{{- end -}}

{{- /* The hook reads no configuration, since an upgrade may have changed that to suit a newer image. */ -}}
{{- $_ := set $pod "preStop" (list "sandq-worker" "drain" "--wait" "--config=/dev/null" (printf "--deadline-ms=%d" (mul $worker.drainSeconds 1000))) -}}

{{- $longestJobSeconds := div (add (get $settings "max-timeout-ms" | default 3600000) 999) 1000 -}}
{{- $grace := $worker.terminationGracePeriodSeconds -}}
{{- if kindIs "invalid" $grace -}}
  {{- $grace = add $worker.drainSeconds $longestJobSeconds 60 -}}
{{- else if lt (int64 $grace) (add $worker.drainSeconds 30) -}}
  {{- fail "worker.terminationGracePeriodSeconds must be at least 30 more than worker.drainSeconds, or a draining worker is killed" -}}
{{- end -}}
{{- $_ := set $pod "graceSeconds" $grace -}}

{{- $env := list
  (dict "name" "POD_NAME" "valueFrom" (dict "fieldRef" (dict "fieldPath" "metadata.name")))
  (dict "name" "POD_IP" "valueFrom" (dict "fieldRef" (dict "fieldPath" "status.podIP")))
  (dict "name" "SANDQ_ID" "value" "$(POD_NAME)")
  (dict "name" "SANDQ_STATE_DIR" "value" $stateDir) -}}
{{- if $worker.endpoints.enabled -}}
  {{- $url := $worker.endpoints.url | default (.Values.ipv6 | ternary "http://[$(POD_IP)]:8100" "http://$(POD_IP):8100") -}}
  {{- $env = concat $env (list
    (dict "name" "SANDQ_ENDPOINTS" "value" (include "sandq.listenAddress" (dict "root" . "port" 8100)))
    (dict "name" "SANDQ_ENDPOINTS_URL" "value" $url)) -}}
  {{- $_ := set $pod "ports" (list (dict "name" "endpoints" "containerPort" 8100)) -}}
{{- end -}}
{{- $_ := set $pod "env" $env -}}

{{- $state := dict "name" "state" "emptyDir" ($worker.state.emptyDir | default dict) -}}
{{- with $worker.state.volumeClaim -}}
  {{- $state = dict "name" "state" "ephemeral" (dict "volumeClaimTemplate" (dict "spec" .)) -}}
{{- end -}}
{{- $volumes := list $state (dict "name" "tmp" "emptyDir" dict) (dict "name" "run" "emptyDir" dict) -}}
{{- $mounts := list (dict "name" "state" "mountPath" $stateDir) (dict "name" "tmp" "mountPath" "/tmp") (dict "name" "run" "mountPath" "/run") -}}
{{- if and $isNative $worker.shareUidLock -}}
  {{- $volumes = append $volumes (dict "name" "uid-lock" "hostPath" (dict "path" "/run/sandq-uids.lock" "type" "FileOrCreate")) -}}
  {{- $mounts = append $mounts (dict "name" "uid-lock" "mountPath" "/run/sandq-uids.lock") -}}
{{- end -}}
{{- $_ := set $pod "volumes" $volumes -}}
{{- $_ := set $pod "volumeMounts" $mounts -}}

{{ include "sandq.deployment" $pod }}
---
# No worker can answer for another, so this Service only lists the pods' addresses.
apiVersion: v1
kind: Service
metadata: {{- include "sandq.metadata" $daemon | nindent 2 }}
spec:
  clusterIP: None
  # A draining worker is not ready, but still serves its sessions.
  publishNotReadyAddresses: true
  selector: {{- include "sandq.selectorLabels" $daemon | nindent 4 }}
  ports:
    - {name: http, port: 7500, targetPort: http}
    {{- if $worker.endpoints.enabled }}
    - {name: endpoints, port: 8100, targetPort: endpoints}
    {{- end }}
