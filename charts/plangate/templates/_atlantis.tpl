{{/*
Lists the values of Atlantis's chart that ask for something which this chart does not do. Such a value is accepted if it is
empty, false or equal to `harmless`. Otherwise the chart refuses it, with the advice in `instead`.
*/}}
{{- define "plangate.unsupportedValues" -}}
{{- range list "bitbucket" "azuredevops" }}
{{ . }}:
  instead: only GitHub, GitLab and Gitea are supported, so set github, githubApp, gitlab or gitea
{{- end }}
github.org:
  instead: orgAllowlist says which repositories are served
disableApply:
  instead: >-
    to turn applies off, write `allow-commands: version,plan,unlock,approve_policies,cancel` in config,
    and remove `api.secret` or `apiSecretName`, since it opens /api/apply
disableRepoLocking:
  instead: plans take no lock, and an apply before the merge always holds its state
lockingDbType:
  harmless: boltdb
  instead: the database is the only lock, so set database and artifacts for replicas
{{- range list "redis.host" "redis.password" "redisSecretName" }}
{{ . }}:
  instead: plangate uses no Redis, so set database and artifacts for replicas
{{- end }}
serviceAccountSecrets:
  instead: put each key in a Secret, and name that in googleServiceAccountSecrets, which mounts it in /var/secrets/NAME
enableKubernetesBackend:
  instead: >-
    its Role would let a pull request read the bot's Secrets. Keep the state in another namespace, bind a Role there
    to the service account, and set serviceAccount.mount to true
command:
  instead: the image's entry point lets applies finish when a pod stops. Give flags in config, and prepare files with initContainers
lifecycle:
  instead: >-
    a pod that stops finishes its applies by itself, within terminationGracePeriodSeconds.
    Prepare files with initContainers
initConfig.enabled:
  instead: build the programs into your image, or fetch them with initContainers into one of extraVolumes and set extraPath
containerPort:
  harmless: {{ .Values.service.targetPort }}
  instead: the server listens on service.targetPort. Reach a proxy in extraContainers through service.extraPorts
tlsSecretName:
  instead: the pods serve plain HTTP, so end TLS with ingress.tls
{{- range list "livenessProbe" "readinessProbe" }}
{{ . }}.scheme:
  harmless: HTTP
  instead: the pods serve plain HTTP
{{- end }}
hostNetwork:
  instead: a pull request's code would be on the node's network. Set service.type to NodePort to open a port there
statefulSet.shareProcessNamespace:
  instead: other containers could read the server's secrets. Share files through extraVolumes
{{- range $name, $_ := .Values.route }}
{{ print "route." $name ".enabled" | quote }}:
  instead: put the route in extraManifests, with the Service {{ include "plangate.name" $ }} as its backend
{{- end }}
podMonitor.enabled:
  instead: put a PodMonitoring for the port named metrics in extraManifests, or set servicemonitor.enabled
servicemonitor.path:
  harmless: /metrics
  instead: the metrics are always at /metrics
{{- range list "basicAuth" "externalSecret" }}
servicemonitor.auth.{{ . }}.enabled:
  instead: service.metricsPort asks for no password, so limit who reaches it with networkPolicy
{{- end }}
{{- end -}}

{{/* This check works like those in _checks.tpl. It finds the usual problems in values that were written for Atlantis. */}}
{{- define "plangate.checkAtlantisValues" -}}
{{- $v := .Values }}
{{ if regexMatch "(^|/)runatlantis/atlantis$" $v.image.repository }}
  image.repository is Atlantis's image: build plangate's Dockerfile, push it, and name it in image.repository and image.tag
  {{ $given := include "plangate.givenFlags" (list . (include "plangate.servers" . | fromJsonArray | first)) | fromJson }}
  {{ if not (or $v.defaultTFVersion (hasKey $given "default-tf-version") (eq (toString $v.defaultTFDistribution) "opentofu")) }}
    plangate's image has no Terraform: set defaultTFVersion with defaultTFDistribution terraform to download it, or set defaultTFDistribution to opentofu
  {{ end }}
{{ end }}
{{ $unsupported := include "plangate.unsupportedValues" . | fromYaml }}
{{ range $path, $rule := $unsupported }}
  {{ $value := include "plangate.value" (list $ $path) }}
  {{ if and $value (ne $value (toString .harmless)) }}remove {{ $path }}: {{ .instead }}{{ end }}
{{ end }}
{{/* The server has no --disable-apply flag, and would apply in spite of a variable for it. */}}
{{ range include "plangate.servers" . | fromJsonArray }}
  {{ $isOn := dict }}
  {{ range .env }}{{ $_ := set $isOn .name (not (regexMatch "^(?i:false|f|0)$" (toString .value))) }}{{ end }}
  {{ with get (include "plangate.givenFlags" (list $ .) | fromJson) "disable-apply" }}
    {{ if dig . true $isOn }}remove {{ . }}: {{ $unsupported.disableApply.instead }}{{ end }}
  {{ end }}
{{ end }}
{{ $name := include "plangate.name" . }}
{{ range $key := list "ingress" "webhook_ingress" }}{{ with get $v $key }}{{ if ne (toString .enabled) "false" }}
  {{ range .hosts | default .paths }}{{ if and (eq (toString .service) "atlantis") (ne $name "atlantis") }}
    {{ $key }} sends traffic to the Service atlantis, which is not this release's: write {{ $name }} for it
  {{ end }}{{ end }}
{{ end }}{{ end }}{{ end }}
{{ range $key := list "extraManifests" "extraSecretManifests" }}
  {{ if include "plangate.callsAtlantisTemplate" (get $v $key) }}
    {{ $key }} calls a template of Atlantis's chart: write plangate.name for atlantis.fullname, and the text itself for any other
  {{ end }}
{{ end }}
{{- end -}}

{{/* Takes manifests, and returns "true" if they call a template that only Atlantis's chart has. */}}
{{- define "plangate.callsAtlantisTemplate" -}}
{{- if regexMatch "(include|template)\\s+\\\\\"atlantis\\." (toJson .) }}true{{ end -}}
{{- end -}}
