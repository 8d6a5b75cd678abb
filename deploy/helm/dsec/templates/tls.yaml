{{- if and .Values.tls.enabled (not .Values.tls.existingSecret) }}
{{- $days := 3650 }}
{{- $authority := (include "dsec.storedSecret" (list . "authority") | fromYaml).data }}
{{- if not $authority }}
  {{- $made := genCA (printf "%s authority" (include "dsec.name" .)) $days }}
  {{- $authority = dict "tls.crt" (b64enc $made.Cert) "tls.key" (b64enc $made.Key) }}
{{- end }}

{{- /* Loopback is for `kubectl port-forward`. */}}
{{- $host := include "dsec.host" . }}
{{- $short := trimSuffix ".svc" $host }}
{{- $names := concat (list $host (printf "%s.cluster.local" $host) $short (splitList "." $host | first) "localhost") .Values.tls.extraNames }}
{{- $addresses := concat (list "127.0.0.1" "::1") .Values.tls.extraAddresses }}
{{- $checksum := list $names $addresses (get $authority "tls.crt") | toJson | sha256sum }}

{{- $stored := include "dsec.storedSecret" (list . "tls") | fromYaml }}
{{- $data := $stored.data }}
{{- if ne (dig "metadata" "annotations" "checksum/names" "" $stored) $checksum }}
  {{- $signer := buildCustomCert (get $authority "tls.crt") (get $authority "tls.key") }}
  {{- $made := genSignedCert "dsec gateway" $addresses $names $days $signer }}
  {{- $data = dict "tls.crt" (b64enc $made.Cert) "tls.key" (b64enc $made.Key) "ca.crt" (get $authority "tls.crt") }}
{{- end }}
# No pod mounts this. It signs a new certificate when the names change, which edges then still trust.
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  {{- include "dsec.metadata" (list . "authority") | nindent 2 }}
  annotations: { helm.sh/resource-policy: keep }
data: {{ toJson $authority }}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  {{- include "dsec.metadata" (list . "tls") | nindent 2 }}
  annotations: { checksum/names: {{ quote $checksum }} }
data: {{ toJson $data }}
{{- end }}
