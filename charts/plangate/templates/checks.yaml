{{- /* Refusals that need more words than values.schema.json has. */ -}}
{{- $v := .Values -}}
{{- if not $v.orgAllowlist }}{{ fail "set orgAllowlist to the repositories to serve, as in github.com/acme/*" }}{{ end -}}
{{- if not (or $v.github.user $v.githubApp.id $v.gitea.user) }}{{ fail "set github.user, githubApp.id or gitea.user" }}{{ end -}}
{{- if and $v.github.user $v.githubApp.id }}{{ fail "set github.user or githubApp.id, not both" }}{{ end -}}
{{- if and $v.gitea.user (not $v.gitea.baseUrl) }}{{ fail "set gitea.baseUrl" }}{{ end -}}
{{- if and $v.ingress.enabled (not $v.ingress.host) }}{{ fail "set ingress.host" }}{{ end -}}
{{- if eq (include "plangate.metricsPort" .) (toString $v.service.targetPort) -}}
  {{- fail "set service.metricsPort to another port than service.targetPort" -}}
{{- end -}}
{{- if and $v.oidc.secretName (not (or $v.oidc.issuer (include "plangate.url" .))) -}}
  {{- fail "the OIDC issuer needs an address: set oidc.issuer, atlantisUrl or an ingress" -}}
{{- end -}}
{{- range $key := list "repoConfig" "config" }}{{ with (get $v $key | fromYaml).Error -}}
  {{- fail (printf "%s is not YAML: %s" $key .) -}}
{{- end }}{{ end -}}

{{- $given := concat $v.extraArgs (keys (fromYaml $v.config)) -}}
{{- range include "plangate.servers" . | fromJsonArray }}{{ range .env }}{{ if regexMatch "^(PLANGATE|ATLANTIS)_" .name -}}
  {{- $given = append $given .name -}}
{{- end }}{{ end }}{{ end -}}
{{- $instead := dict
  "duties" "workerPools" "only-environments" "workerPools" "except-environments" "workerPools"
  "data-dir" "atlantisDataDirectory" "port" "service.targetPort" "metrics-port" "service.metricsPort"
  "repo-config" "repoConfig" "config" "config"
  "database-url" "database" "artifact-url" "artifacts.url"
-}}
{{- range $setting := $given -}}
  {{- with regexReplaceAll "^(--|plangate-|atlantis-)|=.*" (lower . | replace "_" "-") "" | get $instead -}}
    {{- fail (printf "%s is set by the chart: use the value %s" $setting .) -}}
  {{- end -}}
{{- end -}}
