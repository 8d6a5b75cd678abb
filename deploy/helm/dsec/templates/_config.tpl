{{/* The daemons' configuration files. JSON, as Helm and dsec read different versions of YAML. */}}

{{- define "dsec.gatewayConfig" -}}
{{- $config := deepCopy .Values.config -}}
{{- range $key := list "policy" "tls" -}}
  {{- if hasKey $config $key }}{{ fail (printf "config.%s: give it as the value %s" $key $key) }}{{ end -}}
{{- end -}}
{{- if .Values.scenario -}}
  {{- if .Values.policy }}{{ fail "give policy or scenario, not both" }}{{ end -}}
  {{- /* dsec reads keys in any letter case, and a block that was missed would deploy the default. */ -}}
  {{- $scenario := dict -}}
  {{- range $key, $value := fromYaml .Values.scenario }}{{ $_ := set $scenario (lower $key) $value }}{{ end -}}
  {{- if or $scenario.error (not (pick $scenario "policy" "workload")) -}}
    {{- fail (printf "scenario: expected the text of one, as from --set-file scenario=FILE. %s" ($scenario.error | default "")) -}}
  {{- end -}}
  {{- /* An empty block is the simulator's default, which is not that of a daemon without one. */ -}}
  {{- $_ := set $config "policy" ($scenario.policy | default dict) -}}
{{- else if .Values.policy -}}
  {{- $_ := set $config "policy" .Values.policy -}}
{{- end -}}
{{- toPrettyJson $config -}}
{{- end -}}

{{/* As the edge would choose it. It is given, so that the pod's request covers it for certain. */}}
{{- define "dsec.headroomMiB" -}}
{{- max 512 (div (mul .Values.edge.sandboxMemoryGiB 1024) 20) -}}
{{- end -}}

{{- define "dsec.edgeRequestMiB" -}}
{{- $sandboxes := add (mul .Values.edge.sandboxMemoryGiB 1024) (include "dsec.headroomMiB" .) -}}
{{- add .Values.edge.ownMemoryMiB (empty .Values.edge.sandboxMemoryGiB | ternary 0 $sandboxes) -}}
{{- end -}}

{{/* Without the policy, which edges get from the gateways. So a change of it restarts none. */}}
{{- define "dsec.edgeConfig" -}}
{{- $config := mergeOverwrite (deepCopy .Values.config) (deepCopy .Values.edge.config) -}}
{{- with .Values.edge.sandboxMemoryGiB -}}
  {{- $node := $config.node | default dict -}}
  {{- if pick $node "memory" "headroom" -}}
    {{- fail "node.memory and node.headroom follow from edge.sandboxMemoryGiB; set that to 0 to give them yourself" -}}
  {{- end -}}
  {{- $sizes := dict "memory" (printf "%dGiB" (int .)) "headroom" (printf "%sMiB" (include "dsec.headroomMiB" $)) -}}
  {{- $_ := set $config "node" (merge $sizes $node) -}}
{{- end -}}
{{- toPrettyJson $config -}}
{{- end -}}
