{{- $name := include "plangate.name" . -}}
apiVersion: v1
kind: Service
{{ include "plangate.metadata" (list . $name .Values.service) }}
spec:
  type: {{ .Values.service.type }}
  {{- range $key, $value := pick .Values.service
    "loadBalancerIP" "loadBalancerSourceRanges" "externalTrafficPolicy" "internalTrafficPolicy" "sessionAffinity" "sessionAffinityConfig"
  }}
  {{- if $value }}{{ dict $key $value | toYaml | nindent 2 }}{{ end }}
  {{- end }}
  {{- if not (include "plangate.stateless" .) }}
  # A pod that is stopping still stores webhooks while it waits for its last apply. No other pod could take them,
  # and a forge does not send them again.
  publishNotReadyAddresses: true
  {{- end }}
  selector:
    {{- include "plangate.selector" . | nindent 4 }}
    app.kubernetes.io/component: server
  ports:
    - name: {{ include "plangate.portName" . | quote }}
      port: {{ .Values.service.port }}
      targetPort: http
      {{- with .Values.service.nodePort }}
      nodePort: {{ . }}
      {{- end }}
    {{- with .Values.service.extraPorts }}{{ toYaml . | nindent 4 }}{{ end }}
---
# This Service selects every pod, including those of the pools, so that Prometheus can scrape them.
apiVersion: v1
kind: Service
{{ include "plangate.metadata" (list . (print $name "-pods") (dict "labels" (dict "app.kubernetes.io/component" "metrics"))) }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "plangate.selector" . | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.service.targetPort }}, targetPort: http}
    - {name: metrics, port: {{ include "plangate.metricsPort" . }}, targetPort: metrics}
{{- with .Values.servicemonitor }}{{ if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "plangate.metadata" (list $ $name (dict "labels" .additionalLabels)) }}
spec:
  selector:
    matchLabels:
      {{- include "plangate.selector" $ | nindent 6 }}
      app.kubernetes.io/component: metrics
  endpoints:
    - port: metrics
      path: /metrics
      interval: {{ .interval }}
      {{- with .metricRelabelings }}
      metricRelabelings: {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}{{ end }}
