{{/* These checks of what the pods mount work like those in _checks.tpl. They read the rendered pods, so they know every volume. */}}

{{- define "plangate.checkVolumeNames" -}}
{{ range $server := include "plangate.servers" . | fromJsonArray }}
  {{ $pod := (include "plangate.pod" (list $ .) | fromYaml).spec }}
  {{/* A StatefulSet's data volume comes from its claim, and is not listed in the pod. */}}
  {{ $volumes := list "data" }}
  {{ range $pod.volumes }}{{ $volumes = append $volumes .name }}{{ end }}
  {{ range concat $pod.containers ($pod.initContainers | default list) }}{{ range .volumeMounts }}{{ if not (has .name $volumes) }}
    the pods of {{ $server.name }} mount {{ .name }}, but have no such volume: {{ if eq (toString .name) "atlantis-data" -}}
      write data, which is the data directory's volume here
    {{- else -}}
      add it to their extraVolumes, or name one of {{ uniq $volumes | join ", " }}
    {{- end }}
  {{ end }}{{ end }}{{ end }}
{{ end }}
{{- end -}}

{{/*
Finds paths in Atlantis's home and data directories that lead nowhere here. All pods count as one, since they share
repoConfig, and a workflow may run in only some of them.
*/}}
{{- define "plangate.checkAtlantisPaths" -}}
{{- $v := .Values }}
{{ $settings := list (fromYaml ($v.repoConfig | default "")) (fromYaml ($v.config | default "")) $v.extraArgs $v.gitconfig ($v.aws).config }}
{{ $mounted := list }}
{{ $extraMounts := list }}
{{ $keepsAtlantisHome := false }}
{{ range include "plangate.servers" . | fromJsonArray }}
  {{ $container := first (include "plangate.pod" (list $ .) | fromYaml).spec.containers }}
  {{ range $container.env }}
    {{ $settings = append $settings .value }}
    {{ if and (eq .name "HOME") (eq (toString .value | clean) "/home/atlantis") }}{{ $keepsAtlantisHome = true }}{{ end }}
  {{ end }}
  {{ range $container.volumeMounts }}{{ $mounted = append $mounted (toString .mountPath | clean) }}{{ end }}
  {{ range .extraVolumeMounts }}{{ $extraMounts = append $extraMounts (toString .mountPath | clean) }}{{ end }}
{{ end }}
{{ $named := include "plangate.atlantisPaths" $settings | fromJsonArray }}
{{ $keepData := print "the data directory is " $v.atlantisDataDirectory ": set atlantisDataDirectory to /atlantis-data, or change" }}

{{ range $path := $named }}{{ if not (include "plangate.overlaps" (list $path $mounted)) }}
  {{ $moved := replace "/home/atlantis" "/home/plangate" $path }}
  {{ if hasPrefix "/atlantis-data" $path }}
    {{ $keepData }} the path {{ $path }}, where nothing is mounted
  {{/* The user's image may hold any other file in /home/atlantis. */}}
  {{ else if and (ne $moved "/home/plangate") (include "plangate.overlaps" (list $moved (without $mounted "/home/plangate"))) }}
    the home directory is /home/plangate: write {{ $moved }} for {{ $path }}, where nothing is mounted
  {{ end }}
{{ end }}{{ end }}

{{/* Tools would not find a mount in Atlantis's directories, unless a variable or a workflow names its path. */}}
{{ $reached := append (without $named "/home/atlantis") (clean $v.atlantisDataDirectory) }}
{{ range $extraMounts }}{{ if not (include "plangate.overlaps" (list . $reached)) }}
  {{ if regexMatch "^/atlantis-data(/|$)" . }}
    {{ $keepData }} the mount of {{ . }}
  {{ else if and (regexMatch "^/home/atlantis(/\\.|$)" .) (not $keepsAtlantisHome) }}
    the home directory is /home/plangate: write that for /home/atlantis in the mount of {{ . }}
  {{ end }}
{{ end }}{{ end }}
{{- end -}}

{{/* Takes any values, and returns a JSON list of the paths in /home/atlantis and /atlantis-data that their strings contain. */}}
{{- define "plangate.atlantisPaths" -}}
{{- /* A repository's id or branch may be a pattern between slashes, and an escape such as \n ends a word. */ -}}
{{- $text := regexReplaceAll `"(id|branch)":"[^"]*"|\\.` (toRawJson .) " " -}}
{{- $paths := list -}}
{{- /* A word includes the bracket before it, so that ${DIR}/atlantis-data is not read as an absolute path. */ -}}
{{- range regexFindAll `[})~*]?[\w./-]+` $text -1 -}}
  {{- if regexMatch "^/(home/atlantis|atlantis-data)(/|$)" . }}{{ $paths = append $paths (clean .) }}{{ end -}}
{{- end -}}
{{- toJson $paths -}}
{{- end -}}

{{/* Takes a path and a list of paths. Returns "true" if the path equals, lies in or contains one from the list. */}}
{{- define "plangate.overlaps" -}}
{{- $path := print (first .) "/" -}}
{{- range last . }}{{ if or (hasPrefix (print . "/") $path) (hasPrefix $path (print . "/")) }}true{{ end }}{{ end -}}
{{- end -}}
