{{- if not .Values.secrets.existingSecret }}
{{- $stored := (include "dsec.storedSecret" (list . "keys") | fromYaml).data | default dict }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "dsec.metadata" (list . "keys") | nindent 2 }}
  # The database, which knows these, outlives the release.
  annotations: { helm.sh/resource-policy: keep }
data:
  {{- range list "DSEC_API_KEY" "DSEC_JOIN_TOKEN" }}
  {{ . }}: {{ get $stored . | default (randAlphaNum 40 | b64enc) | quote }}
  {{- end }}
{{- end }}
