{{- $name := include "plangate.name" . -}}
apiVersion: v1
kind: Service
{{ include "plangate.metadata" (list . $name) }}
  {{- with .Values.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  {{- if not (include "plangate.stateless" .) }}
  # The only pod stores webhooks while it waits for its last apply, and a forge does not send them again.
  publishNotReadyAddresses: true
  {{- end }}
  selector:
    {{- include "plangate.selector" . | nindent 4 }}
    app.kubernetes.io/component: server
  ports:
    - {name: http, port: {{ .Values.service.port }}, targetPort: http}
---
# Every pod, pools included, for metrics.
apiVersion: v1
kind: Service
{{ include "plangate.metadata" (list . (print $name "-pods")) }}
    app.kubernetes.io/component: metrics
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
{{ include "plangate.metadata" (list $ $name) }}
    {{- with .additionalLabels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels:
      {{- include "plangate.selector" $ | nindent 6 }}
      app.kubernetes.io/component: metrics
  endpoints:
    - {port: metrics, path: /metrics, interval: {{ .interval }}}
{{- end }}{{ end }}
