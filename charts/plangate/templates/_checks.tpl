{{/* Each check takes the root, and returns one line for each step that the user must take. */}}

{{- define "plangate.checkValues" -}}
{{- $v := .Values }}
{{ if has ($v.orgAllowlist | default "") (list "" "<replace-me>") }}set orgAllowlist to the repositories to serve, as in github.com/acme/*{{ end }}
{{ if not (or ($v.github).user ($v.githubApp).id ($v.gitlab).user ($v.gitea).user) }}set github.user, githubApp.id, gitlab.user or gitea.user{{ end }}
{{ if and ($v.github).user ($v.githubApp).id }}set github.user or githubApp.id, not both{{ end }}
{{ if and ($v.gitea).user (not ($v.gitea).baseUrl) }}set gitea.baseUrl{{ end }}
{{ range include "plangate.secrets" . | fromYaml }}
  {{ $text := include "plangate.value" (list $ .value) }}
  {{ if eq (empty $text) (include "plangate.value" (list $ .existing) | empty) }}
    set either {{ .value }} or {{ .existing }}{{ if $text }}, not both{{ end }}
  {{ end }}
{{ end }}
{{ if and $v.oidc.secretName (not (or $v.oidc.issuer (include "plangate.url" .))) }}
  the OIDC issuer needs an address: set oidc.issuer, atlantisUrl or an ingress
{{ end }}
{{ range $key := list "repoConfig" "config" }}
  {{ with (get $v $key | default "" | fromYaml).Error }}{{ $key }} is not YAML: {{ replace "\n" " " . }}{{ end }}
{{ end }}
{{- end -}}

{{- define "plangate.checkKubernetesValues" -}}
{{- $v := .Values }}
{{- $stateless := include "plangate.stateless" . }}
{{ if and $v.ingress.enabled (not (include "plangate.url" .)) }}
  set ingress.host, or atlantisUrl for an ingress that takes any host, or ingress.enabled to false
{{ end }}
{{ if and (kindIs "invalid" $v.ingress.enabled) (values $v.ingress | compact) }}
  the ingress has settings, but is off by default, unlike Atlantis's: set ingress.enabled to true or false
  {{- if not (or $v.ingress.host $v.ingress.hosts $v.atlantisUrl) }}, and with true also ingress.host or atlantisUrl{{ end }}
{{ end }}
{{ if eq (include "plangate.metricsPort" .) (toString $v.service.targetPort) }}
  set service.metricsPort to another port than service.targetPort
{{ end }}
{{ if and (not $stateless) (gt (int $v.replicaCount) 1) }}
  more than one replica needs `database` and `artifacts`: set both, or set replicaCount to 1
{{ end }}
{{ if and (not $stateless) $v.workerPools }}
  worker pools need `database` and `artifacts`: set both, or remove workerPools
{{ end }}
{{/* Runs cannot create files in a folder above the data directory, and the chart mounts other volumes in /home and /etc. */}}
{{ if regexMatch "^/(home|tmp|etc)(/|$)" $v.atlantisDataDirectory }}
  set atlantisDataDirectory to a folder outside /home, /tmp and /etc, such as /var/lib/plangate
{{ end }}
{{ if and (not $stateless) (eq (toString $v.volumeClaim.enabled) "false") }}
  without a volume, a restart would lose all plans, approvals and holds: set volumeClaim.enabled to true, or set database and artifacts
{{ end }}
{{ if and $stateless ($v.statefulSet).updateStrategy }}
  remove statefulSet.updateStrategy: with a database and a bucket, the pods are a Deployment
{{ end }}
{{ $context := include "plangate.podSecurityContext" . | fromYaml }}
{{ $context = mustMergeOverwrite $context (pick ($v.containerSecurityContext | default dict) "runAsUser" "runAsNonRoot") }}
{{ if and $context.runAsNonRoot (eq (toString $context.runAsUser) "0") }}
  a pod with runAsUser 0 would not start: remove that, or set podSecurityContext.runAsNonRoot to false
{{ end }}
{{ $labels := list $v.commonLabels ($v.statefulSet).labels }}
{{ range include "plangate.servers" . | fromJsonArray }}
  {{ $labels = append $labels (.podTemplate).labels }}
  {{ range .extraVolumes }}{{ if has .name (list "home" "tmp" "config" "plangate-repo-config" (and $stateless "data")) }}
    rename the volume {{ .name }} in extraVolumes, or remove it: the chart has one of that name
  {{ end }}{{ end }}
{{ end }}
{{ range compact $labels }}
  {{ range $label, $_ := pick . "app.kubernetes.io/name" "app.kubernetes.io/instance" "app.kubernetes.io/component" }}
    remove the label {{ $label }}: the chart sets it, and finds its pods and Services by it
  {{ end }}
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
  {{/* A version alone means Terraform in Atlantis's chart, while this chart defaults to OpenTofu. A guess would change someone's engine. */}}
  {{ if not (include "plangate.namesDistribution" (list $ .)) }}
    {{ with and $.Values.defaultTFVersion "defaultTFVersion" | default (get $given "default-tf-version") }}
      {{ . }} does not say which engine it is a version of: set defaultTFDistribution to terraform, as in Atlantis, or to opentofu
    {{ end }}
  {{ end }}
{{ end }}
{{- end -}}
