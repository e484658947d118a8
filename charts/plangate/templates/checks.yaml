{{- /* These checks explain more than values.schema.json can. One message lists every problem, so that one edit can fix them all. */ -}}
{{- $steps := list -}}
{{- range list "plangate.checkValues" "plangate.checkKubernetesValues" "plangate.checkVolumeNames" "plangate.checkFlags"
  "plangate.checkAtlantisValues" "plangate.checkAtlantisPaths"
-}}
  {{- range include . $ | splitList "\n" }}{{ $steps = append $steps (trim .) }}{{ end -}}
{{- end -}}
{{- with compact $steps | uniq -}}
  {{- fail (print "these values cannot be installed as they are (see docs/guides/helm.md):\n- " (join "\n- " .)) -}}
{{- end -}}
