{{- /* Refusals that need more words than values.schema.json has. One message lists them all, so that one edit can mend them all. */ -}}
{{- $steps := list -}}
{{- range list "plangate.checkValues" "plangate.checkKubernetesValues" "plangate.checkVolumeNames" "plangate.checkFlags"
  "plangate.checkAtlantisValues" "plangate.checkAtlantisPaths"
-}}
  {{- range include . $ | splitList "\n" }}{{ $steps = append $steps (trim .) }}{{ end -}}
{{- end -}}
{{- with compact $steps | uniq -}}
  {{- fail (print "these values cannot be installed as they are (see docs/deployment.md):\n- " (join "\n- " .)) -}}
{{- end -}}
