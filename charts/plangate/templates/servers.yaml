{{- $stateless := include "plangate.stateless" . }}
{{- range include "plangate.servers" . | fromJsonArray }}
{{- $selector := printf "%s\napp.kubernetes.io/component: %s" (include "plangate.selector" $) .component }}
---
apiVersion: apps/v1
kind: {{ if $stateless }}Deployment{{ else }}StatefulSet{{ end }}
{{ include "plangate.metadata" (list $ .name $.Values.statefulSet) }}
spec:
  replicas: {{ .replicaCount }}
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  template: {{- include "plangate.pod" (list $ .) | nindent 4 }}
  {{- if $stateless }}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  {{- else }}
  serviceName: {{ .name }}-pods
  # With the default policy, a pod that does not start would block the upgrade that fixes it.
  podManagementPolicy: Parallel
  {{- with (.statefulSet).updateStrategy }}
  updateStrategy: {{- toYaml . | nindent 4 }}
  {{- end }}
  # Kubernetes refuses an upgrade that changes a claim template, so the template has none of the common labels.
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: data}
      spec:
        accessModes: {{ $.Values.volumeClaim.accessModes | default (list "ReadWriteOnce") | toJson }}
        resources:
          requests: {storage: {{ $.Values.dataStorage | default $.Values.volumeClaim.dataStorage | quote }}}
        {{- with $.Values.storageClassName | default $.Values.volumeClaim.storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
        {{- with $.Values.volumeClaim.volumeAttributesClassName }}
        volumeAttributesClassName: {{ quote . }}
        {{- end }}
  {{- end }}
{{- if .serviceAccount.create }}
---
apiVersion: v1
kind: ServiceAccount
{{ include "plangate.metadata" (list $ .serviceAccount.name .serviceAccount) }}
automountServiceAccountToken: false
{{- end }}
{{- if and $.Values.podDisruptionBudget.enabled (gt (int .replicaCount) 1) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "plangate.metadata" (list $ .name) }}
spec:
  maxUnavailable: {{ $.Values.podDisruptionBudget.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- $selector | nindent 6 }}
{{- end }}
{{- if $.Values.networkPolicy.enabled }}
{{- $policy := $.Values.networkPolicy }}
{{- $port := dict "ports" (list (dict "port" "http") (dict "port" "metrics")) }}
{{- $rules := list }}
{{- if has "events" .duties }}
  {{- $ports := $port.ports }}
  {{- range $.Values.service.extraPorts }}
    {{- $ports = append $ports (dict "port" (.targetPort | default .port) "protocol" (.protocol | default "TCP")) }}
  {{- end }}
  {{- $rules = append $rules (set (pick $policy "from") "ports" $ports) }}
{{- end }}
{{- with $policy.metricsFrom }}{{ $rules = append $rules (merge (dict "from" .) $port) }}{{ end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "plangate.metadata" (list $ .name) }}
spec:
  podSelector:
    matchLabels: {{- $selector | nindent 6 }}
  policyTypes: [Ingress{{ if $policy.egress }}, Egress{{ end }}]
  ingress: {{- toYaml $rules | nindent 4 }}
  egress: {{- toYaml $policy.egress | nindent 4 }}
{{- end }}
{{- end }}
