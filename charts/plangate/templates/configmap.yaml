apiVersion: v1
kind: ConfigMap
{{ include "plangate.metadata" (list . (include "plangate.name" .)) }}
data:
  repos.yaml: {{ toJson .Values.repoConfig }}
  config.yaml: {{ toJson .Values.config }}
