{{- if not .Values.database.existingSecret }}
{{- $it := list . "postgres" }}
{{- $name := printf "%s-postgres" (include "dsec.name" .) }}
{{- $stored := (include "dsec.storedSecret" $it | fromYaml).data | default dict }}
{{- $password := get $stored "POSTGRES_PASSWORD" | b64dec | default (randAlphaNum 32) }}
{{- $trial := .Values.database.trial }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "dsec.metadata" $it | nindent 2 }}
  # As its volume is.
  annotations: { helm.sh/resource-policy: keep }
data:
  POSTGRES_PASSWORD: {{ b64enc $password | quote }}
  DSEC_DB: {{ printf "postgres://dsec:%s@%s:5432/dsec" $password $name | b64enc | quote }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "dsec.metadata" $it | nindent 2 }}
spec:
  selector:
    {{- include "dsec.selector" $it | nindent 4 }}
  ports:
    - { name: sql, port: 5432 }
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "dsec.metadata" $it | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "dsec.selector" $it | nindent 6 }}
  ingress:
    - from:
        - podSelector:
            matchLabels:
              {{- include "dsec.selector" (list . "gateway") | nindent 14 }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "dsec.metadata" $it | nindent 2 }}
spec:
  serviceName: {{ $name }}
  selector:
    matchLabels:
      {{- include "dsec.selector" $it | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "dsec.selector" $it | nindent 8 }}
    spec:
      {{- include "dsec.pullSecrets" . | nindent 6 }}
      automountServiceAccountToken: false
      nodeSelector: { kubernetes.io/os: linux }
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: postgres
          image: {{ quote $trial.image }}
          env:
            - { name: POSTGRES_USER, value: dsec }
            # The top of a volume may hold lost+found, and belongs to root.
            - { name: PGDATA, value: /var/lib/postgresql/data/dsec }
            - name: POSTGRES_PASSWORD
              valueFrom:
                secretKeyRef: { name: {{ $name }}, key: POSTGRES_PASSWORD }
          ports:
            - { name: sql, containerPort: 5432 }
          readinessProbe:
            # Over TCP, as it first runs on its socket alone to set itself up.
            exec: { command: [pg_isready, --host=127.0.0.1, --username=dsec] }
            periodSeconds: 3
            timeoutSeconds: 5
          resources: {{ toJson $trial.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /var/lib/postgresql/data }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $trial.storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: { storage: {{ quote $trial.storage }} }
{{- end }}
