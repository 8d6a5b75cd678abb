{{- $it := list . "edge" }}
{{- $config := include "dsec.edgeConfig" . }}
{{- $probe := dict "path" "/healthz" "port" "health" | toJson }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "dsec.metadata" $it | nindent 2 }}
data:
  config.json: |
    {{- $config | nindent 4 }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "dsec.metadata" $it | nindent 2 }}
spec:
  minReadySeconds: 5
  updateStrategy:
    # Two edges cannot share a data folder, so the old one goes first.
    rollingUpdate: { maxUnavailable: {{ .Values.edge.maxUnavailable }}, maxSurge: 0 }
  selector:
    matchLabels:
      {{- include "dsec.selector" $it | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "dsec.selector" $it | nindent 8 }}
      annotations:
        {{- merge (dict "checksum/config" (sha256sum $config)) .Values.edge.podAnnotations | toYaml | nindent 8 }}
    spec:
      {{- include "dsec.pod" (list . .Values.edge) | nindent 6 }}
      # A pod's own namespaces would take the sandboxes, and their way out, with them.
      hostPID: true
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      # Time to ship its last records and announce its restart.
      terminationGracePeriodSeconds: 90
      containers:
        - name: edge
          {{- include "dsec.image" . | nindent 10 }}
          command: [dsec-on-host]
          args:
            - edge
            - {{ printf "--join=%s" (.Values.edge.join | default (include "dsec.url" .)) | quote }}
            - --data=/var/lib/dsec
            - --config=/etc/dsec/config/config.json
            - --set=node.name="$(NODE_NAME)"
            - --host=$(POD_IP)
            - --port={{ .Values.edge.port }}
            {{- if include "dsec.hasAuthority" . }}
            - --tls-ca=/etc/dsec/tls/ca.crt
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: { fieldPath: spec.nodeName }
            - name: POD_IP
              valueFrom:
                fieldRef: { fieldPath: status.podIP }
            - name: DSEC_JOIN_TOKEN
              valueFrom:
                secretKeyRef: { name: {{ include "dsec.keysSecret" . | quote }}, key: DSEC_JOIN_TOKEN }
            {{- range .Values.edge.env }}
            - {{ toJson . }}
            {{- end }}
          {{- with .Values.edge.envFrom }}
          envFrom: {{ toJson . }}
          {{- end }}
          ports:
            - { name: health, containerPort: {{ .Values.edge.port }} }
          # It waits for a gateway. Once it has joined, it is healthy without one.
          startupProbe: { httpGet: {{ $probe }}, periodSeconds: 2, timeoutSeconds: 2, failureThreshold: 900 }
          readinessProbe: { httpGet: {{ $probe }}, periodSeconds: 10, timeoutSeconds: 10 }
          livenessProbe: { httpGet: {{ $probe }}, periodSeconds: 10, timeoutSeconds: 10, failureThreshold: 6 }
          # No limits: sandboxes are outside the pod's cgroup, and have their own.
          resources:
            requests:
              cpu: {{ quote .Values.edge.cpuRequest }}
              memory: {{ include "dsec.edgeRequestMiB" . }}Mi
          securityContext: { privileged: true, runAsUser: 0 }
          volumeMounts:
            - { name: data, mountPath: /var/lib/dsec }
            - { name: cgroups, mountPath: /sys/fs/cgroup }
            - { name: modules, mountPath: /lib/modules, readOnly: true }
            - { name: config, mountPath: /etc/dsec/config, readOnly: true }
            {{- if include "dsec.hasAuthority" . }}
            - { name: tls, mountPath: /etc/dsec/tls, readOnly: true }
            {{- end }}
            {{- range .Values.edge.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - name: data
          hostPath: { path: {{ quote .Values.edge.hostPath }}, type: DirectoryOrCreate }
        - name: cgroups
          hostPath: { path: /sys/fs/cgroup, type: Directory }
        # Only to see whether the kernel can load EROFS.
        - name: modules
          hostPath: { path: /lib/modules }
        - name: config
          configMap: { name: {{ include "dsec.name" . }}-edge }
        {{- if include "dsec.hasAuthority" . }}
        - name: tls
          secret:
            secretName: {{ include "dsec.tlsSecret" . | quote }}
            items: [{ key: ca.crt, path: ca.crt }]
        {{- end }}
        {{- range .Values.edge.volumes }}
        - {{ toJson . }}
        {{- end }}
