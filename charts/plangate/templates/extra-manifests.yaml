{{- range concat (.Values.extraManifests | default list) (.Values.extraSecretManifests | default list) }}
{{- /* checks.yaml refuses such a manifest, in plainer words than Helm would. */}}
{{- if not (include "plangate.callsAtlantisTemplate" .) }}
---
{{ tpl (toYaml .) $ }}
{{- end }}
{{- end }}
