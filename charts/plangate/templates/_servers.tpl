{{/*
Returns a JSON list of servers: first the main pods, and then each pool. Each has its values, duties and variables.
Duties are worked out here and can be set nowhere else, so that each phase of each environment has exactly one owner.
*/}}
{{- define "plangate.servers" -}}
{{- $v := .Values -}}
{{- $name := include "plangate.name" . -}}

{{- /* For each phase, $owners maps an environment to the pool that owns it. "*" stands for all other environments. */ -}}
{{- $owners := dict "events" dict "plan" dict "apply" dict -}}
{{- $known := list "*" "dev" "stage" "prod" -}}
{{- range (fromYaml ($v.repoConfig | default "")).repos }}{{ range .environments -}}
  {{- $known = append $known (include "plangate.environment" .name) -}}
{{- end }}{{ end -}}
{{- range $pool, $_ := $v.workerPools }}{{ $duties := .duties }}{{ range .environments | default (list "*") -}}
  {{- $environment := include "plangate.environment" . -}}
  {{- if not (has $environment $known) -}}
    {{- fail (printf "workerPools.%s names %s, which is no environment in repoConfig: list it there, or correct the name" $pool .) -}}
  {{- end -}}
  {{- range $phase := $duties -}}
    {{- with get (get $owners $phase) $environment -}}
      {{- fail (printf "the pools %s and %s would both %s in %s: leave that to one" . $pool $phase $environment) -}}
    {{- end -}}
    {{- $_ := set (get $owners $phase) $environment $pool -}}
  {{- end -}}
{{- end }}{{ end -}}

{{- $duties := list -}}
{{- range list "events" "plan" "apply" -}}
  {{- if not (hasKey (get $owners .) "*") }}{{ $duties = append $duties . }}{{ end -}}
{{- end -}}
{{- $env := include "plangate.ownEnv" $v | fromYamlArray -}}
{{- $main := mustMergeOverwrite (deepCopy $v) (dict "name" $name "component" "server" "duties" $duties "env" $env) -}}
{{- $_ := set $main "priorityClassName" ($v.priorityClassName | default ($v.statefulSet).priorityClassName) -}}
{{- /* Atlantis's values set the grace period to null, which makes Helm drop the default. A period of 0 would kill every running apply. */ -}}
{{- $_ := set $main "terminationGracePeriodSeconds" ($v.terminationGracePeriodSeconds | default 7200) -}}
{{- $servers := list $main -}}

{{- /* A pool inherits the server's settings and its place in the cluster, but nothing that may be a cloud's credential. */ -}}
{{- $inherited := list -}}
{{- range $env -}}
  {{- if or (hasKey ($v.environment | default dict) .name) (regexMatch "^(PLANGATE|ATLANTIS)_" .name) }}{{ $inherited = append $inherited . }}{{ end -}}
{{- end -}}
{{- range $pool, $own := $v.workerPools -}}
  {{- $server := pick $main "resources" "nodeSelector" "tolerations" "affinity" "priorityClassName" "terminationGracePeriodSeconds" -}}
  {{- $_ := merge $server (dict "name" (print $name "-" $pool) "component" (print "pool-" $pool) "replicaCount" 1 "podTemplate" dict) -}}
  {{- range $key, $value := $own }}{{ $_ := set $server $key $value }}{{ end -}}
  {{- $_ := set $server "serviceAccount" (mustMergeOverwrite (dict "create" true "mount" false) ($own.serviceAccount | default dict)) -}}
  {{- $_ := set $server "env" (concat $inherited (include "plangate.ownEnv" $own | fromYamlArray)) -}}
  {{- $servers = append $servers $server -}}
{{- end -}}

{{- range $server := $servers -}}
  {{- if and (ne .component "server") (not .serviceAccount.create) (not .serviceAccount.name) -}}
    {{- fail (printf "%s has no service account: name one in its serviceAccount.name, or let the chart create it" .name) -}}
  {{- end -}}
  {{- $_ := set .serviceAccount "name" (.serviceAccount.name | default (empty .serviceAccount.create | ternary "default" .name)) -}}
  {{- if and (ne .component "server") (eq .serviceAccount.name $main.serviceAccount.name) -}}
    {{- fail (printf "%s would share the main pods' service account, and so its roles: give it its own" .name) -}}
  {{- end -}}

  {{- /* A server can leave out an environment only in all its phases at once. */ -}}
  {{- $except := list -}}
  {{- if not .environments -}}
    {{- range .duties }}{{ $except = concat $except (keys (omit (get $owners .) "*")) }}{{ end -}}
  {{- end -}}
  {{- range $phase := without .duties "events" }}{{ range $except -}}
    {{- if not (hasKey (get $owners $phase) .) -}}
      {{- fail (printf "nothing would %s in %s, which %s leaves to pools: add a pool with `duties: [%s]` and `environments: [%s]`" $phase . $server.name $phase .) -}}
    {{- end -}}
  {{- end }}{{ end -}}
  {{- $_ := set . "except" ($except | uniq | sortAlpha) -}}
{{- end -}}
{{- toJson $servers -}}
{{- end -}}

{{/* Takes an environment's name, and returns the one spelling that the server uses for it. */}}
{{- define "plangate.environment" -}}
{{- $usual := dict "development" "dev" "develop" "dev" "devel" "dev" "staging" "stage" "stg" "stage" "production" "prod" "prd" "prod" -}}
{{- $name := toString . | trim | lower -}}
{{- get $usual $name | default $name -}}
{{- end -}}
