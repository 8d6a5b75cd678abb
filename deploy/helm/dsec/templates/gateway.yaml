{{- $it := list . "gateway" }}
{{- $config := include "dsec.gatewayConfig" . }}
{{- $probe := dict "path" "/healthz" "port" "api" "scheme" (include "dsec.scheme" . | upper) | toJson }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "dsec.metadata" $it | nindent 2 }}
data:
  config.json: |
    {{- $config | nindent 4 }}
  {{- range $name, $text := .Values.files }}
  {{ quote $name }}: {{ toJson $text }}
  {{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "dsec.metadata" $it | nindent 2 }}
spec:
  replicas: {{ .Values.gateway.replicas }}
  # Time for every edge to dial a new gateway before an old one goes.
  minReadySeconds: 5
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels:
      {{- include "dsec.selector" $it | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "dsec.selector" $it | nindent 8 }}
      annotations:
        {{- $checksum := list $config .Values.files | toJson | sha256sum }}
        {{- merge (dict "checksum/config" $checksum) .Values.gateway.podAnnotations | toYaml | nindent 8 }}
    spec:
      {{- include "dsec.pod" (list . .Values.gateway) | nindent 6 }}
      securityContext: {{ toJson .Values.gateway.podSecurityContext }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "dsec.selector" $it | nindent 14 }}
      containers:
        - name: gateway
          {{- include "dsec.image" . | nindent 10 }}
          command: [dsec]
          args:
            - gateway
            - --data=/var/lib/dsec
            - --config=/etc/dsec/config/config.json
            - {{ .Values.ipv6 | ternary "--host=::" "--host=0.0.0.0" | quote }}
            - --port=7420
            # Each edge dials every gateway, so each needs an address of its own.
            - --advertise={{ include "dsec.scheme" . }}://{{ .Values.ipv6 | ternary "[$(POD_IP)]" "$(POD_IP)" }}:7420
            {{- if .Values.tls.enabled }}
            - --tls-cert=/etc/dsec/tls/tls.crt
            - --tls-key=/etc/dsec/tls/tls.key
            {{- end }}
            {{- if include "dsec.hasAuthority" . }}
            - --tls-ca=/etc/dsec/tls/ca.crt
            {{- end }}
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: { fieldPath: status.podIP }
            - name: DSEC_DB
              valueFrom:
                secretKeyRef:
                  {{- if .Values.database.existingSecret }}
                  name: {{ quote .Values.database.existingSecret }}
                  key: {{ quote .Values.database.key }}
                  {{- else }}
                  name: {{ include "dsec.name" . }}-postgres
                  key: DSEC_DB
                  {{- end }}
            {{- range list "DSEC_API_KEY" "DSEC_JOIN_TOKEN" }}
            - name: {{ . }}
              valueFrom:
                secretKeyRef: { name: {{ include "dsec.keysSecret" $ | quote }}, key: {{ . }} }
            {{- end }}
            {{- range .Values.gateway.env }}
            - {{ toJson . }}
            {{- end }}
          {{- with .Values.gateway.envFrom }}
          envFrom: {{ toJson . }}
          {{- end }}
          ports:
            - { name: api, containerPort: 7420 }
          # None of them fails in an outage of the database, during which commands go on working.
          startupProbe: { httpGet: {{ $probe }}, periodSeconds: 2, timeoutSeconds: 2, failureThreshold: 150 }
          readinessProbe: { httpGet: {{ $probe }}, periodSeconds: 5, timeoutSeconds: 5 }
          livenessProbe: { httpGet: {{ $probe }}, periodSeconds: 10, timeoutSeconds: 10, failureThreshold: 6 }
          lifecycle:
            # Until the Service has stopped sending it connections.
            preStop:
              exec: { command: [sleep, "5"] }
          resources: {{ toJson .Values.gateway.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /var/lib/dsec }
            - { name: tmp, mountPath: /tmp }
            - { name: config, mountPath: /etc/dsec/config, readOnly: true }
            {{- if .Values.tls.enabled }}
            - { name: tls, mountPath: /etc/dsec/tls, readOnly: true }
            {{- end }}
            {{- range .Values.gateway.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - { name: data, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
        - name: config
          configMap: { name: {{ include "dsec.name" . }}-gateway }
        {{- if .Values.tls.enabled }}
        - name: tls
          secret: { secretName: {{ include "dsec.tlsSecret" . | quote }} }
        {{- end }}
        {{- range .Values.gateway.volumes }}
        - {{ toJson . }}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "dsec.metadata" $it | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "dsec.selector" $it | nindent 4 }}
  ports:
    - { name: api, port: {{ .Values.service.port }}, targetPort: api }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "dsec.metadata" $it | nindent 2 }}
spec:
  maxUnavailable: {{ .Values.gateway.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "dsec.selector" $it | nindent 6 }}
