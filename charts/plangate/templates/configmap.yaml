apiVersion: v1
kind: ConfigMap
{{ include "plangate.metadata" (list . (include "plangate.name" .)) }}
data:
  repos.yaml: {{ .Values.repoConfig | default "" | toJson }}
  config.yaml: {{ .Values.config | default "" | toJson }}
