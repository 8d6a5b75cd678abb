{{/* Short enough for every suffix, and for a StatefulSet's labels. */}}
{{- define "dsec.name" -}}
{{- contains "dsec" .Release.Name | ternary .Release.Name (printf "%s-dsec" .Release.Name) | trunc 40 | trimSuffix "-" -}}
{{- end -}}

{{/* These three take (list $ COMPONENT). */}}
{{- define "dsec.selector" -}}
app.kubernetes.io/name: dsec
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{- define "dsec.metadata" -}}
name: {{ include "dsec.name" (first .) }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "dsec.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end -}}

{{/* The chart's own Secret as it stands in the cluster, in YAML. Empty under `helm template`. */}}
{{- define "dsec.storedSecret" -}}
{{- $name := printf "%s-%s" (include "dsec.name" (first .)) (last .) -}}
{{- lookup "v1" "Secret" (first .).Release.Namespace $name | toYaml -}}
{{- end -}}

{{- define "dsec.image" -}}
{{- $repository := required "set image.repository to where you pushed the image of deploy/image/Dockerfile" .Values.image.repository -}}
image: {{ printf "%s:%s" $repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end -}}

{{- define "dsec.keysSecret" -}}
{{- .Values.secrets.existingSecret | default (printf "%s-keys" (include "dsec.name" .)) -}}
{{- end -}}

{{- define "dsec.tlsSecret" -}}
{{- .Values.tls.existingSecret | default (printf "%s-tls" (include "dsec.name" .)) -}}
{{- end -}}

{{/* Empty if there is no ca.crt to trust. */}}
{{- define "dsec.hasAuthority" -}}
{{- if and .Values.tls.enabled (or .Values.tls.hasAuthority (not .Values.tls.existingSecret)) }}yes{{ end -}}
{{- end -}}

{{- define "dsec.scheme" -}}
{{- .Values.tls.enabled | ternary "https" "http" -}}
{{- end -}}

{{- define "dsec.host" -}}
{{- include "dsec.name" . }}-gateway.{{ .Release.Namespace }}.svc
{{- end -}}

{{- define "dsec.url" -}}
{{- include "dsec.scheme" . }}://{{ include "dsec.host" . }}:{{ .Values.service.port -}}
{{- end -}}

{{- define "dsec.pullSecrets" -}}
{{- $references := list -}}
{{- range .Values.image.pullSecrets }}{{ $references = append $references (dict "name" .) }}{{ end -}}
imagePullSecrets: {{ toJson $references }}
{{- end -}}

{{/* What the pods of both daemons have. It takes (list $ .Values.ROLE). */}}
{{- define "dsec.pod" -}}
{{- include "dsec.pullSecrets" (first .) }}
# Neither talks to Kubernetes, and a Service's variables could pass for dsec's own.
automountServiceAccountToken: false
enableServiceLinks: false
{{- range $key, $value := pick (last .) "serviceAccountName" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
{{- if $value }}
{{ $key }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end -}}
