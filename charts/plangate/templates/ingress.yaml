{{- $name := include "plangate.name" . -}}
{{- $own := dict "service" (dict "name" $name "port" (dict "name" (include "plangate.portName" .))) -}}
{{- range $key, $suffix := dict "ingress" "" "webhook_ingress" "-secondary" }}
{{- with $ingress := get $.Values $key }}{{ if .enabled }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
{{ include "plangate.metadata" (list $ (print $name $suffix) .) }}
spec:
  {{- with .ingressClassName }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with .tls }}
  tls: {{- toYaml . | nindent 4 }}
  {{- end }}
  rules:
    {{- range $rule := .hosts | default (list (dict "host" .host "paths" .paths)) }}
    {{- $paths := list }}
    {{- $servesAll := false }}
    {{- range .paths | default (list ($ingress.path | default "/events")) }}
      {{- /* An entry of `hosts` lists its paths as strings, while `paths` lists maps that may name a Service. */}}
      {{- $entry := kindIs "string" . | ternary (dict "path" . "service" $rule.service) . }}
      {{- $backend := $own }}
      {{- if or $entry.service $entry.port }}
        {{- $port := dict "number" ($entry.port | default $.Values.service.port | int) }}
        {{- $backend = dict "service" (dict "name" ($entry.service | default $name) "port" $port) }}
      {{- end }}
      {{- $path := include "plangate.ingressPath" (list $entry.path $ingress.pathType) | fromJson }}
      {{- $servesAll = or $servesAll (and (eq $path.path "/") (eq $path.pathType "Prefix")) }}
      {{- $paths = append $paths (set $path "backend" $backend) }}
    {{- end }}
    {{- if and $.Values.oidc.secretName (not $servesAll) }}
      {{- /* Some controllers refuse a dot in a path unless its type is ImplementationSpecific. */}}
      {{- range list "openid-configuration" "jwks.json" }}
        {{- $paths = prepend $paths (dict "path" (print "/.well-known/" .) "pathType" "ImplementationSpecific" "backend" $own) }}
      {{- end }}
    {{- end }}
    - http:
        paths: {{- toYaml $paths | nindent 10 }}
      {{- with .host }}
      host: {{ quote . }}
      {{- end }}
    {{- end }}
{{- end }}{{ end }}
{{- end }}

{{- /*
Takes a path and the pathType of the values. A final /* becomes a Prefix, since only some controllers read it as a wildcard.
Any other pattern is for the controller to read, since Prefix would take it as plain text.
*/}}
{{- define "plangate.ingressPath" -}}
{{- $path := first . -}}
{{- if regexMatch "^[^*(]*/\\*$" $path -}}
  {{- dict "path" (trimSuffix "/*" $path | default "/") "pathType" "Prefix" | toJson -}}
{{- else -}}
  {{- dict "path" $path "pathType" (last . | default (regexMatch "[*(]" $path | ternary "ImplementationSpecific" "Prefix")) | toJson -}}
{{- end -}}
{{- end -}}
