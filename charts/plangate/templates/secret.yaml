{{- $data := dict -}}
{{- range $key, $secret := include "plangate.secrets" . | fromYaml -}}
  {{- $text := include "plangate.value" (list $ .value) -}}
  {{- if $text }}{{ $_ := set $data (.key | default $key) (b64enc $text) }}{{ end -}}
{{- end -}}
{{- with $data -}}
apiVersion: v1
kind: Secret
{{ include "plangate.metadata" (list $ (include "plangate.name" $) $.Values.secret) }}
data: {{- toYaml . | nindent 2 }}
{{- end }}
