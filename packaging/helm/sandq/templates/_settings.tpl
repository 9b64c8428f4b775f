{{/* The values `settings` and `secretFiles`, turned into a daemon's configuration file. */}}

{{/*
The shared map that `key` names, under the daemon's own, as JSON. A null removes an entry. `merge` would not do,
because it takes false and 0 for missing values.
*/}}
{{- define "sandq.overlay" -}}
{{- $all := dict -}}
{{- range $map := list (get .root.Values .key) (get (get .root.Values .component) .key) -}}
  {{- range $name, $value := $map | default dict -}}
    {{- if kindIs "invalid" $value -}}
      {{- $_ := unset $all $name -}}
    {{- else -}}
      {{- $_ := set $all $name $value -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- toJson $all -}}
{{- end -}}

{{/* Helm holds numbers as floats, which only toJson prints without an exponent. */}}
{{- define "sandq.scalarText" -}}
{{- kindIs "string" . | ternary . (toJson .) -}}
{{- end -}}

{{/* A backslash at the end of an item would escape the comma after it, so a blank goes between them. */}}
{{- define "sandq.settingText" -}}
{{- if kindIs "slice" . -}}
  {{- range $index, $item := . -}}
    {{- $text := include "sandq.scalarText" $item | replace "," "\\," -}}
    {{- if $index }},{{ end }}{{ $text }}{{ if hasSuffix "\\" $text }} {{ end -}}
  {{- end -}}
{{- else -}}
  {{- include "sandq.scalarText" . -}}
{{- end -}}
{{- end -}}

{{/* Takes a setting's `name` and `text`. */}}
{{- define "sandq.checkSetting" -}}
{{- $owned := dict
  "config" "the chart writes that file"
  "http" "the probes need the chart's address"
  "id" "a worker's id is its pod's name"
  "state-dir" "use worker.state"
  "deadline-ms" "use worker.drainSeconds"
  "endpoints" "use worker.endpoints"
  "endpoints-url" "use worker.endpoints" -}}
{{- with get $owned .name -}}
  {{- fail (printf "the setting %s cannot be given: %s" $.name .) -}}
{{- end -}}
{{- $login := hasPrefix "redis" .name | ternary "://[^@]*:.*@" "://[^/]*@" -}}
{{- if or (regexMatch "(password|access-key|secret-key|token)$" .name)
  (and (has .name (list "redis" "pip-index" "npm-registry")) (regexMatch $login .text))
  (and (eq .name "kafka-property") (regexMatch "(password|secret|key[._]pem|jaas\\.config|oauthbearer\\.config) *=" .text)) -}}
  {{- fail (printf "the setting %s holds a secret, which would be in a ConfigMap: put it in a Secret, and name that in secretFiles.%s-file" .name .name) -}}
{{- end -}}
{{- if regexMatch "[\\x00\\r\\n]" .text -}}
  {{- fail (printf "the setting %s has a line break or a NUL, which a setting cannot hold" .name) -}}
{{- end -}}
{{- end -}}

{{/* The file has no escapes, so a text goes between the quotes that it lacks. */}}
{{- define "sandq.settingLine" -}}
{{- if not (contains "\"" .text) -}}
  {{ .name }} = "{{ .text }}"
{{- else if not (contains "'" .text) -}}
  {{ .name }} = '{{ .text }}'
{{- else if not (regexMatch "^[\"'#\\s]|\\s#|\\s$" .text) -}}
  {{ .name }} = {{ .text }}
{{- else -}}
  {{- fail (printf "the setting %s has both kinds of quote, so it cannot also have a # after a blank, start with a quote, or start or end with a blank" .name) -}}
{{- end -}}
{{- end -}}

{{/* Every setting of one daemon, as JSON from name to text. An empty text or list counts as unset. */}}
{{- define "sandq.settings" -}}
{{- $texts := dict -}}
{{- range $name, $value := include "sandq.overlay" (merge (dict "key" "settings") .) | fromJson -}}
  {{- with include "sandq.settingText" $value -}}
    {{- include "sandq.checkSetting" (dict "name" $name "text" .) -}}
    {{- $_ := set $texts $name . -}}
  {{- end -}}
{{- end -}}

{{- /* A job that no worker can run must outlast the start of the first worker, and perhaps of its node. */ -}}
{{- if and .root.Values.autoscaling.enabled (not .root.Values.autoscaling.minReplicas) -}}
  {{- $_ := merge $texts (dict "placement-wait-ms" "900000") -}}
{{- end -}}

{{- $paths := dict -}}
{{- range $name, $_ := include "sandq.overlay" (merge (dict "key" "secretFiles") .) | fromJson -}}
  {{- if not (regexMatch "-file$|^(kafka|redis)-(ca|cert|key)$|^(registry-auth|profiles|languages)$" $name) -}}
    {{- fail (printf "secretFiles.%s is not a setting that names a file; did you mean %s-file?" $name $name) -}}
  {{- end -}}
  {{- $_ := set $paths $name (printf "/etc/sandq/secrets/%s" $name) -}}
{{- end -}}
{{- if eq .component "worker" -}}
  {{- range $name := list "profiles" "languages" -}}
    {{- if get $.root.Values.worker $name -}}
      {{- if hasKey $paths $name -}}
        {{- fail (printf "give either worker.%s or secretFiles.%s" $name $name) -}}
      {{- end -}}
      {{- $_ := set $paths $name (printf "/etc/sandq/config/%s.json" $name) -}}
    {{- end -}}
  {{- end -}}
  {{- $_ := set $texts "slots" ($texts.slots | default (include "sandq.slotsForCpus" .root.Values.worker.resources)) -}}
  {{- $_ := required "worker.resources has no CPU request or limit, so give the setting slots" $texts.slots -}}
  {{- $_ := required "worker.resources has no memory limit, so sandboxes could fill the node: give one, or the setting memory-mib"
    (or (dig "memory" "" (.root.Values.worker.resources.limits | default dict)) (get $texts "memory-mib") | default "" | toString) -}}
{{- end -}}
{{- range $name, $path := $paths -}}
  {{- if or (hasKey $texts $name) (hasKey $texts (trimSuffix "-file" $name)) -}}
    {{- fail (printf "the setting %s is given both in settings and as a file" (trimSuffix "-file" $name)) -}}
  {{- end -}}
  {{- $_ := set $texts $name $path -}}
{{- end -}}

{{- $_ := required "settings.kafka is not set: give your brokers as HOST:PORT" $texts.kafka -}}
{{- $_ := required "settings.redis is not set: give your Redis's URL, there or in secretFiles.redis-file" (or $texts.redis (get $texts "redis-file")) -}}
{{- toJson $texts -}}
{{- end -}}

{{/* A worker's own default counts the node's CPUs, of which the pod may have few. */}}
{{- define "sandq.slotsForCpus" -}}
{{- with or (dig "cpu" "" (.limits | default dict)) (dig "cpu" "" (.requests | default dict)) -}}
  {{- $cpus := toString . -}}
  {{- hasSuffix "m" $cpus | ternary (divf (trimSuffix "m" $cpus) 1000) $cpus | mulf 2 | ceil | int | max 1 -}}
{{- end -}}
{{- end -}}

{{/* The data of a daemon's ConfigMap. */}}
{{- define "sandq.configFiles" -}}
{{- $lines := list -}}
{{- range $name, $text := include "sandq.settings" . | fromJson -}}
  {{- $lines = append $lines (include "sandq.settingLine" (dict "name" $name "text" $text)) -}}
{{- end -}}
{{- $files := dict "sandq.conf" (printf "%s\n" (join "\n" $lines)) -}}
{{- range $name, $content := pick (get .root.Values .component) "profiles" "languages" -}}
  {{- with $content -}}
    {{- $_ := set $files (printf "%s.json" $name) (toPrettyJson .) -}}
  {{- end -}}
{{- end -}}
{{- toYaml $files -}}
{{- end -}}
