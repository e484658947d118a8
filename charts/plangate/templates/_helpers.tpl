{{/*
In the comments of these templates, "the root" is Helm's top-level context, and "a server" is an item of plangate.servers.
*/}}

{{/* Returns the name of the release's objects, cut short enough to leave room for a pool's name. */}}
{{- define "plangate.name" -}}
{{- $chart := .Values.nameOverride | default "plangate" -}}
{{- $usual := contains $chart .Release.Name | ternary .Release.Name (print .Release.Name "-" $chart) -}}
{{- .Values.fullnameOverride | default $usual | trunc 42 | trimSuffix "-" -}}
{{- end -}}

{{- define "plangate.selector" -}}
app.kubernetes.io/name: plangate
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "plangate.labels" -}}
{{ include "plangate.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ print .Chart.Name "-" .Chart.Version | replace "+" "_" }}
{{- end -}}

{{/* Takes the root, a name, and optionally a map with the object's own `labels` and `annotations`. */}}
{{- define "plangate.metadata" -}}
{{- $root := first . -}}
{{- $own := slice . 2 | first | default dict -}}
{{- $labels := include "plangate.labels" $root | fromYaml -}}
metadata:
  name: {{ index . 1 }}
  namespace: {{ $root.Release.Namespace | quote }}
  labels: {{- mustMergeOverwrite $labels ($root.Values.commonLabels | default dict) ($own.labels | default dict) | toYaml | nindent 4 }}
  {{- with mustMergeOverwrite dict ($root.Values.extraAnnotations | default dict) ($own.annotations | default dict) }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end -}}

{{/* Returns "true" if the pods keep nothing on their own disks. */}}
{{- define "plangate.stateless" -}}
{{- if and (or .Values.database.url .Values.database.secretName) .Values.artifacts.url }}true{{ end -}}
{{- end -}}

{{- define "plangate.url" -}}
{{- if .Values.atlantisUrl -}}
{{ .Values.atlantisUrl | trimSuffix "/" }}
{{- else if .Values.ingress.enabled -}}
{{- with .Values.ingress.host | default (.Values.ingress.hosts | default list | first | default dict).host -}}
{{ empty $.Values.ingress.tls | ternary "http" "https" }}://{{ . }}
{{- end -}}
{{- end -}}
{{- end -}}

{{- define "plangate.portName" -}}
{{- .Values.service.portName | default "http" -}}
{{- end -}}

{{/* Atlantis's chart has the pod's security context under statefulSet, so keys there override podSecurityContext. */}}
{{- define "plangate.podSecurityContext" -}}
{{- $context := deepCopy (.Values.podSecurityContext | default dict) -}}
{{- range $key, $value := (.Values.statefulSet).securityContext }}{{ $_ := set $context $key $value }}{{ end -}}
{{- toYaml $context -}}
{{- end -}}

{{/* The default is repeated here, since `helm upgrade --reuse-values` does not see a default that an older chart lacked. */}}
{{- define "plangate.metricsPort" -}}
{{- .Values.service.metricsPort | default 4142 -}}
{{- end -}}

{{/* Returns any value as a string. Helm reads numbers as floats, and would otherwise print 1000000 as 1e+06. */}}
{{- define "plangate.text" -}}
{{- kindIs "string" . | ternary . (toJson .) -}}
{{- end -}}

{{/*
Returns the secrets in use, by their key in a Secret. `value` is the chart value that may hold the text, and `existing` is the
chart value that may name a Secret instead. The server gets each of its own secrets as a variable, or as a file that a flag
names, since it keeps only such secrets from a pull request's code.
*/}}
{{- define "plangate.secrets" -}}
{{- $v := .Values -}}
{{- if ($v.github).user }}
github_token: {flag: GH_TOKEN, value: github.token, existing: vcsSecretName}
github_secret: {flag: GH_WEBHOOK_SECRET, value: github.secret, existing: vcsSecretName}
{{- else if ($v.githubApp).id }}
key.pem: {value: githubApp.key, existing: vcsSecretName}
github_secret: {flag: GH_WEBHOOK_SECRET, value: githubApp.secret, existing: vcsSecretName}
{{- end }}
{{- if ($v.gitlab).user }}
gitlab_token: {flag: GITLAB_TOKEN, value: gitlab.token, existing: vcsSecretName}
gitlab_secret: {flag: GITLAB_WEBHOOK_SECRET, value: gitlab.secret, existing: vcsSecretName}
{{- end }}
{{- if ($v.gitea).user }}
gitea_token: {flag: GITEA_TOKEN, value: gitea.token, existing: vcsSecretName}
gitea_secret: {flag: GITEA_WEBHOOK_SECRET, value: gitea.secret, existing: vcsSecretName}
{{- end }}
{{- if or ($v.basicAuth).username ($v.basicAuth).password $v.basicAuthSecretName }}
username: {flag: WEB_USERNAME, value: basicAuth.username, existing: basicAuthSecretName}
password: {flag: WEB_PASSWORD, value: basicAuth.password, existing: basicAuthSecretName}
{{- end }}
{{- if or ($v.api).secret $v.apiSecretName }}
apisecret: {flag: API_SECRET, value: api.secret, existing: apiSecretName}
{{- end }}
{{- if or $v.database.url $v.database.secretName }}
url: {flag: DATABASE_URL, value: database.url, existing: database.secretName, key: {{ quote $v.database.secretKey }}}
{{- end }}
{{- if or $v.artifacts.url $v.artifacts.key $v.artifacts.keySecretName }}
key: {flag: ARTIFACT_KEY, value: artifacts.key, existing: artifacts.keySecretName}
{{- end }}
{{- if or $v.artifacts.otherKeys $v.artifacts.keySecretName }}
other-keys: {flag: OTHER_ARTIFACT_KEYS, value: artifacts.otherKeys, existing: artifacts.keySecretName, optional: true}
{{- end }}
{{- range list "gitconfig" "netrc" }}{{ if get $v . }}
{{ . }}: {value: {{ . }}, existing: {{ . }}SecretName}
{{- end }}{{ end }}
{{- range list "config" "credentials" }}{{ if get ($v.aws | default dict) . }}
aws-{{ . }}: {value: aws.{{ . }}, existing: awsSecretName}
{{- end }}{{ end }}
{{- end -}}

{{/* Takes the root and a path with dots, and returns that value. A list is joined with commas. A missing or false value is empty. */}}
{{- define "plangate.value" -}}
{{- $found := (first .).Values -}}
{{- range splitList "." (last .) }}{{ $found = get ($found | default dict) . }}{{ end -}}
{{- $found | default list | join "," -}}
{{- end -}}

{{/* Takes the root and a server. Returns a map from each flag that extraArgs, config or a variable sets to its spelling there. */}}
{{- define "plangate.givenFlags" -}}
{{- $v := (first .).Values -}}
{{- $spellings := concat ($v.extraArgs | default list) (keys (fromYaml ($v.config | default ""))) -}}
{{- range (last .).env }}{{ if and (regexMatch "^(PLANGATE|ATLANTIS)_" .name) (or .value .valueFrom) -}}
  {{- $spellings = append $spellings .name -}}
{{- end }}{{ end -}}
{{- $flags := dict -}}
{{- range $spellings -}}
  {{- $_ := set $flags (regexReplaceAll "^(--|plangate-|atlantis-)|=.*" (lower . | replace "_" "-") "") (splitList "=" . | first) -}}
{{- end -}}
{{- toJson $flags -}}
{{- end -}}

{{/* Takes the root and a server, and returns "true" if the values choose between Terraform and OpenTofu. */}}
{{- define "plangate.namesDistribution" -}}
{{- $given := include "plangate.givenFlags" . | fromJson -}}
{{- if or (first .).Values.defaultTFDistribution (pick $given "default-tf-distribution" "tf-distribution") }}true{{ end -}}
{{- end -}}

{{/*
Takes the root and a server. Returns "true" unless some value turns the sandbox off, or may do so. Only with the sandbox
does the server watch repos.yaml.
*/}}
{{- define "plangate.watchesRules" -}}
{{- $v := (first .).Values -}}
{{- $modes := concat (list ($v.sandbox | default "auto")) (values (pick (fromYaml ($v.config | default "")) "sandbox")) -}}
{{- range regexFindAll `--sandbox[= ]\S*` (join " " $v.extraArgs) -1 -}}
  {{- $modes = append $modes (regexReplaceAll "^--sandbox." . "") -}}
{{- end -}}
{{- range (last .).env }}{{ if and (regexMatch "^(PLANGATE|ATLANTIS)_SANDBOX$" .name) (or .value .valueFrom) -}}
  {{- $modes = append $modes (.value | default "unknown") -}}
{{- end }}{{ end -}}
{{- if not (without $modes "auto" "required") }}true{{ end -}}
{{- end -}}

{{/*
Takes the root and a server, and returns the part of repoConfig that only a new pod takes. If the server watches the file,
that is the policies' absolute paths, which the sandbox learns at the start.
*/}}
{{- define "plangate.rulesReadAtStart" -}}
{{- $rules := (first .).Values.repoConfig | default "" -}}
{{- if include "plangate.watchesRules" . -}}
  {{- $paths := list -}}
  {{- range ((fromYaml $rules).policies).policy_sets }}{{ if isAbs (toString .path) }}{{ $paths = append $paths .path }}{{ end }}{{ end -}}
  {{- $paths | uniq | sortAlpha | toJson -}}
{{- else -}}
  {{- $rules -}}
{{- end -}}
{{- end -}}

{{/* Takes the root and a server, and returns the server's variables as a list. */}}
{{- define "plangate.env" -}}
{{- $root := first . -}}
{{- $server := last . -}}
{{- $v := $root.Values -}}
{{- $secrets := include "plangate.secrets" $root | fromYaml -}}
{{- $oidcFiles := list -}}
{{- range $v.oidc.keys }}{{ $oidcFiles = append $oidcFiles (print "/etc/plangate/oidc/" .) }}{{ end -}}
{{- $flags := dict
  "PORT" $v.service.targetPort
  "METRICS_PORT" (include "plangate.metricsPort" $root)
  "DATA_DIR" $v.atlantisDataDirectory
  "DUTIES" (join "," $server.duties)
  "ONLY_ENVIRONMENTS" (join "," $server.environments)
  "EXCEPT_ENVIRONMENTS" (join "," $server.except)
  "REPO_ALLOWLIST" $v.orgAllowlist
  "ATLANTIS_URL" (include "plangate.url" $root)
  "LOG_LEVEL" $v.logLevel
  "DEFAULT_TF_DISTRIBUTION" $v.defaultTFDistribution
  "DEFAULT_TF_VERSION" $v.defaultTFVersion
  "ALLOW_FORK_PRS" $v.allowForkPRs
  "ALLOW_DRAFT_PRS" $v.allowDraftPRs
  "DISABLE_APPLY_ALL" $v.disableApplyAll
  "SANDBOX" (and (ne (toString $v.sandbox) "auto") $v.sandbox)
  "REPO_CONFIG" (and $v.repoConfig "/etc/plangate/repo-config/repos.yaml")
  "CONFIG" (and $v.config "/etc/plangate/config.yaml")
  "GH_HOSTNAME" ($v.github).hostname
  "GH_USER" ($v.github).user
  "GH_APP_ID" ($v.githubApp).id
  "GH_APP_INSTALLATION_ID" ($v.githubApp).installationId
  "GH_APP_SLUG" ($v.githubApp).slug
  "GH_APP_KEY_FILE" (and ($v.githubApp).id "/etc/plangate/github-app.pem")
  "GITLAB_HOSTNAME" ($v.gitlab).hostname
  "GITLAB_USER" ($v.gitlab).user
  "GITEA_BASE_URL" ($v.gitea).baseUrl
  "GITEA_USER" ($v.gitea).user
  "WEB_BASIC_AUTH" (hasKey $secrets "password")
  "OIDC_KEY_FILES" (and $v.oidc.secretName (join "," $oidcFiles))
  "OIDC_ISSUER" $v.oidc.issuer
  "ARTIFACT_URL" $v.artifacts.url
-}}
{{- $all := list (dict "name" "HOME" "value" "/home/plangate") -}}
{{- if not (include "plangate.namesDistribution" .) -}}
  {{- /* The server ranks this older name last, so a choice in a Secret or ConfigMap, which the chart cannot read, still wins. */ -}}
  {{- $all = append $all (dict "name" "ATLANTIS_TF_DISTRIBUTION" "value" "opentofu") -}}
{{- end -}}
{{- with $v.extraPath -}}
  {{- $all = append $all (dict "name" "PATH" "value" (print . ":/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin")) -}}
{{- end -}}
{{- with ($server.aws).directory -}}
  {{- $all = append $all (dict "name" "AWS_CONFIG_FILE" "value" (print . "/config")) -}}
  {{- $all = append $all (dict "name" "AWS_SHARED_CREDENTIALS_FILE" "value" (print . "/credentials")) -}}
{{- end -}}
{{- range $flag, $value := $flags }}{{ if $value -}}
  {{- $all = append $all (dict "name" (print "PLANGATE_" $flag) "value" (include "plangate.text" $value)) -}}
{{- end }}{{ end -}}
{{- range $name, $value := $v.artifacts.settings -}}
  {{- $all = append $all (dict "name" (print "PLANGATE_BUCKET_" $name) "value" (include "plangate.text" $value)) -}}
{{- end -}}
{{- range $key, $secret := $secrets }}{{ if .flag -}}
  {{- $name := include "plangate.value" (list $root .existing) | default (include "plangate.name" $root) -}}
  {{- $source := dict "name" $name "key" (.key | default $key) "optional" (hasKey . "optional") -}}
  {{- $all = append $all (dict "name" (print "PLANGATE_" .flag) "valueFrom" (dict "secretKeyRef" $source)) -}}
{{- end }}{{ end -}}

{{- /* If two variables have the same name, the later one wins. */ -}}
{{- $byName := dict -}}
{{- $names := list -}}
{{- range concat $all ($server.env | default list) }}{{ $_ := set $byName .name . }}{{ $names = append $names .name }}{{ end -}}
{{- range uniq $names }}
- {{ get $byName . | toJson }}
{{- end }}
{{- end -}}

{{/* Takes the values or a pool, and returns the list of variables that they add. */}}
{{- define "plangate.ownEnv" -}}
{{- range $name, $value := .environment }}
- {{ dict "name" $name "value" (include "plangate.text" $value) | toJson }}
{{- end }}
{{- range .environmentSecrets }}
- {{ dict "name" .name "valueFrom" (pick . "secretKeyRef") | toJson }}
{{- end }}
{{- range .environmentRaw }}
- {{ toJson . }}
{{- end }}
{{- end -}}
