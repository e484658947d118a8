{{- with .Values.ingress }}{{ if .enabled -}}
{{- $name := include "plangate.name" $ -}}
{{- $paths := dict (.path | default "/events") "Prefix" -}}
{{- if and $.Values.oidc.secretName (ne .path "/") -}}
  {{- /* Some controllers refuse a dot in a path of any other type. */ -}}
  {{- range list "openid-configuration" "jwks.json" }}{{ $_ := set $paths (print "/.well-known/" .) "ImplementationSpecific" }}{{ end -}}
{{- end -}}
apiVersion: networking.k8s.io/v1
kind: Ingress
{{ include "plangate.metadata" (list $ $name) }}
  {{- with .annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- with .ingressClassName }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with .tls }}
  tls: {{- toYaml . | nindent 4 }}
  {{- end }}
  rules:
    - host: {{ quote .host }}
      http:
        paths:
          {{- range $path, $type := $paths }}
          - path: {{ quote $path }}
            pathType: {{ $type }}
            backend:
              service: {name: {{ $name }}, port: {name: http}}
          {{- end }}
{{- end }}{{ end }}
