{{/* Each check takes the root, and gives one line for each step that the user must take. */}}

{{- define "plangate.checkValues" -}}
{{- $v := .Values }}
{{ if not $v.orgAllowlist }}set orgAllowlist to the repositories to serve, as in github.com/acme/*{{ end }}
{{ if not (or $v.github.user $v.githubApp.id $v.gitea.user) }}set github.user, githubApp.id or gitea.user{{ end }}
{{ if and $v.github.user $v.githubApp.id }}set github.user or githubApp.id, not both{{ end }}
{{ if and $v.gitea.user (not $v.gitea.baseUrl) }}set gitea.baseUrl{{ end }}
{{ range include "plangate.secrets" . | fromYaml }}
  {{ if eq (include "plangate.value" (list $ .value) | empty) (include "plangate.value" (list $ .existing) | empty) }}
    set either {{ .value }} or {{ .existing }}
  {{ end }}
{{ end }}
{{ if and $v.ingress.enabled (not $v.ingress.host) }}set ingress.host{{ end }}
{{ if eq (include "plangate.metricsPort" .) (toString $v.service.targetPort) }}
  set service.metricsPort to another port than service.targetPort
{{ end }}
{{ if and $v.oidc.secretName (not (or $v.oidc.issuer (include "plangate.url" .))) }}
  the OIDC issuer needs an address: set oidc.issuer, atlantisUrl or an ingress
{{ end }}
{{ range $key := list "repoConfig" "config" }}
  {{ with (get $v $key | fromYaml).Error }}{{ $key }} is not YAML: {{ replace "\n" " " . }}{{ end }}
{{ end }}
{{- end -}}

{{- define "plangate.checkFlags" -}}
{{- $instead := dict
  "duties" "workerPools" "only-environments" "workerPools" "except-environments" "workerPools"
  "data-dir" "atlantisDataDirectory" "port" "service.targetPort" "metrics-port" "service.metricsPort"
  "repo-config" "repoConfig" "config" "config"
  "database-url" "database" "artifact-url" "artifacts.url"
}}
{{ range include "plangate.servers" . | fromJsonArray }}
  {{ $given := include "plangate.givenFlags" (list $ .) | fromJson }}
  {{ range $flag, $spelling := $given }}
    {{ with get $instead $flag }}{{ $spelling }} is set by the chart: use the value {{ . }}{{ end }}
  {{ end }}
  {{/* A version alone means Terraform in Atlantis's chart, and meant OpenTofu in this one. A guess would change someone's engine. */}}
  {{ if not (include "plangate.namesDistribution" (list $ .)) }}
    {{ with and $.Values.defaultTFVersion "defaultTFVersion" | default (get $given "default-tf-version") }}
      {{ . }} does not say which engine it is a version of: set defaultTFDistribution to terraform, as in Atlantis, or to opentofu
    {{ end }}
  {{ end }}
{{ end }}
{{- end -}}
