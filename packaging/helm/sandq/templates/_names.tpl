{{/* A template that concerns one daemon takes (dict "root" $ "component" "dispatcher"), or "worker". */}}

{{/* It leaves room for "-dispatcher" within the 63 characters of a Service's name. */}}
{{- define "sandq.fullname" -}}
{{- $name := .Values.nameOverride | default .Chart.Name -}}
{{- $joined := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) -}}
{{- .Values.fullnameOverride | default $joined | trunc 52 | trimSuffix "-" -}}
{{- end -}}

{{- define "sandq.componentName" -}}
{{ include "sandq.fullname" .root }}{{ with .component }}-{{ . }}{{ end }}
{{- end -}}

{{/* Without a component, these select the pods of both daemons. */}}
{{- define "sandq.selectorLabels" -}}
app.kubernetes.io/name: {{ .root.Values.nameOverride | default .root.Chart.Name | quote }}
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
{{- with .component }}
app.kubernetes.io/component: {{ . }}
{{- end }}
{{- end -}}

{{/* `labels` adds to the user's labels. None of those replaces a label that selects pods. */}}
{{- define "sandq.labels" -}}
{{- $own := include "sandq.selectorLabels" . | fromYaml -}}
{{- $release := dict
  "app.kubernetes.io/managed-by" .root.Release.Service
  "app.kubernetes.io/version" .root.Chart.AppVersion
  "helm.sh/chart" (printf "%s-%s" .root.Chart.Name .root.Chart.Version | replace "+" "_") -}}
{{- merge $own (.labels | default dict) .root.Values.commonLabels $release | toYaml -}}
{{- end -}}

{{/* It also takes `name`, `labels` and `annotations`. */}}
{{- define "sandq.metadata" -}}
name: {{ .name | default (include "sandq.componentName" .) | quote }}
namespace: {{ .root.Release.Namespace | quote }}
labels: {{- include "sandq.labels" . | nindent 2 }}
{{- with .annotations }}
annotations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{- define "sandq.serviceAccountName" -}}
{{- $account := (get .root.Values .component).serviceAccount -}}
{{- $account.name | default ($account.create | ternary (include "sandq.componentName" .) "default") -}}
{{- end -}}

{{/* A daemon that has a repository or a tag of its own does not take the shared digest, which would override both. */}}
{{- define "sandq.image" -}}
{{- $own := (get .root.Values .component).image -}}
{{- $shared := .root.Values.image -}}
{{- if or $own.repository $own.tag -}}
  {{- $shared = omit $shared "digest" -}}
{{- end -}}
{{- $image := merge (deepCopy $own) $shared -}}
{{- $repository := required "image.repository is not set: build sandq's image, push it to your registry, and name it there" $image.repository -}}
{{- if regexMatch "[:@][^/]*$" $repository -}}
  {{- fail "image.repository ends with a tag or a digest: give that as image.tag or image.digest" -}}
{{- end -}}
image: {{ printf "%s:%s%s" $repository ($image.tag | default .root.Chart.AppVersion) (empty $image.digest | ternary "" (printf "@%s" $image.digest)) | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
{{- end -}}
