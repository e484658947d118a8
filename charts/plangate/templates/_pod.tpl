{{/* Takes the root and a server, and returns the server's pod template. */}}
{{- define "plangate.pod" -}}
{{- $root := first . -}}
{{- $server := last . -}}
{{- $v := $root.Values -}}
{{- $name := include "plangate.name" $root -}}
{{- $stateless := include "plangate.stateless" $root -}}

{{- /* Only the named key of each Secret is mounted: the sandbox would leave its other keys readable. */ -}}
{{- $files := list -}}
{{- if ($v.githubApp).id }}{{ $files = append $files (list "github-app" ($v.vcsSecretName | default $name) "key.pem" "/etc/plangate/github-app.pem") }}{{ end -}}
{{- range $key := list "gitconfig" "netrc" }}{{ with get $v (print $key "SecretName") | default (and (get $v $key) $name) -}}
  {{- $files = append $files (list $key . $key (print "/home/plangate/." $key)) -}}
{{- end }}{{ end -}}
{{- with $v.customPem }}{{ $files = append $files (list "certificates" . "ca-certificates.crt" "/etc/ssl/certs/ca-certificates.crt") }}{{ end -}}
{{- if $v.oidc.secretName }}{{ range $i, $key := $v.oidc.keys -}}
  {{- $files = append $files (list (print "oidc-" $i) $v.oidc.secretName $key (print "/etc/plangate/oidc/" $key)) -}}
{{- end }}{{ end -}}

{{- /* A cloud's credentials are folders, and each server has only its own. */ -}}
{{- $folders := list -}}
{{- $awsItems := list -}}
{{- range $file, $text := pick ($server.aws | default dict) "config" "credentials" }}{{ if $text -}}
  {{- $awsItems = append $awsItems (dict "key" (print "aws-" $file) "path" $file) -}}
{{- end }}{{ end -}}
{{- if or $awsItems $server.awsSecretName -}}
  {{- $path := ($server.aws).directory | default "/home/plangate/.aws" -}}
  {{- $folders = append $folders (dict "name" "aws-files" "path" $path "secret" ($server.awsSecretName | default $name) "items" $awsItems) -}}
{{- end -}}
{{- range $server.googleServiceAccountSecrets -}}
  {{- $folders = append $folders (dict "name" .name "path" (print "/var/secrets/" .name) "secret" .secretName) -}}
{{- end -}}

metadata:
  labels:
    {{- include "plangate.selector" $root | nindent 4 }}
    app.kubernetes.io/component: {{ $server.component }}
    {{- with ($server.podTemplate).labels }}{{ toYaml . | nindent 4 }}{{ end }}
  annotations:
    # The server reads its flags and secrets only at its start, so a change to either must replace the pod.
    checksum/config: {{ list $v.config (include "plangate.rulesReadAtStart" .) | toJson | sha256sum | quote }}
    checksum/secret: {{ (include (print $root.Template.BasePath "/secret.yaml") $root | fromYaml).data | toJson | sha256sum | quote }}
    {{- with ($server.podTemplate).annotations }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  serviceAccountName: {{ $server.serviceAccount.name }}
  automountServiceAccountToken: {{ $server.serviceAccount.mount }}
  # With service links, a Service named plangate would add PLANGATE_* variables.
  enableServiceLinks: false
  terminationGracePeriodSeconds: {{ int64 $server.terminationGracePeriodSeconds }}
  securityContext: {{- include "plangate.podSecurityContext" $root | nindent 4 }}
  {{- range $key, $value := pick $server "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" "priorityClassName" "initContainers" }}
  {{- if $value }}{{ dict $key $value | toYaml | nindent 2 }}{{ end }}
  {{- end }}
  {{- range $key, $value := pick $v "hostAliases" "dnsPolicy" "dnsConfig" }}
  {{- if $value }}{{ dict $key $value | toYaml | nindent 2 }}{{ end }}
  {{- end }}
  {{- with $v.imagePullSecrets }}
  imagePullSecrets:
    {{- range . }}
    - name: {{ quote . }}
    {{- end }}
  {{- end }}
  containers:
    - name: plangate
      {{- with $v.image }}
      image: "{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $root.Chart.AppVersion }}{{ end }}"
      imagePullPolicy: {{ .pullPolicy }}
      {{- end }}
      args: {{ prepend ($v.extraArgs | default list) "server" | toJson }}
      env: {{- include "plangate.env" . | fromYamlArray | toYaml | nindent 8 }}
      {{- if or $server.loadEnvFromConfigMaps $server.loadEnvFromSecrets $v.artifacts.credentialsSecretName }}
      envFrom:
        {{- range $server.loadEnvFromConfigMaps }}
        - configMapRef: {name: {{ quote . }}}
        {{- end }}
        {{- range $server.loadEnvFromSecrets }}
        - secretRef: {name: {{ quote . }}}
        {{- end }}
        {{- with $v.artifacts.credentialsSecretName }}
        - secretRef: {name: {{ quote . }}}
          prefix: PLANGATE_BUCKET_
        {{- end }}
      {{- end }}
      ports:
        - {name: http, containerPort: {{ $v.service.targetPort }}}
        - {name: metrics, containerPort: {{ include "plangate.metricsPort" $root }}}
      # The first start may download an engine, or migrate the database.
      startupProbe:
        httpGet: {path: /healthz, port: http}
        periodSeconds: 2
        failureThreshold: 300
      {{- /* The liveness probe is patient, since a restart ends the running applies. */}}
      {{- range $key, $probe := dict
        "livenessProbe" (dict "httpGet" (dict "path" "/healthz" "port" "http") "periodSeconds" 30 "timeoutSeconds" 10 "failureThreshold" 10)
        "readinessProbe" (dict "httpGet" (dict "path" "/readyz" "port" "http") "timeoutSeconds" 5)
      }}
      {{- $own := get $v $key | default dict }}
      {{- if ne (toString $own.enabled) "false" }}
      {{ $key }}: {{- mustMergeOverwrite $probe (omit $own "enabled" "scheme") | toYaml | nindent 8 }}
      {{- end }}
      {{- end }}
      {{- if and $stateless (has "events" $server.duties) }}
      # Webhooks keep coming until the ingress learns that this pod is stopping, so the pod waits first.
      lifecycle:
        preStop:
          exec: {command: [sleep, "10"]}
      {{- end }}
      securityContext: {{- toYaml $v.containerSecurityContext | nindent 8 }}
      resources: {{- toYaml $server.resources | nindent 8 }}
      volumeMounts:
        - {name: data, mountPath: {{ quote $v.atlantisDataDirectory }}}
        - {name: home, mountPath: /home/plangate}
        - {name: tmp, mountPath: /tmp}
        {{- /* Kubernetes does not update a file that is mounted with subPath. */}}
        - {name: plangate-repo-config, mountPath: /etc/plangate/repo-config, readOnly: true}
        - {name: config, subPath: config.yaml, mountPath: /etc/plangate/config.yaml, readOnly: true}
        {{- range $files }}
        - {name: {{ first . }}, subPath: {{ index . 2 | quote }}, mountPath: {{ last . | quote }}, readOnly: true}
        {{- end }}
        {{- range $folders }}
        - {name: {{ quote .name }}, mountPath: {{ quote .path }}, readOnly: true}
        {{- end }}
        {{- with $server.extraVolumeMounts }}{{ toYaml . | nindent 8 }}{{ end }}
    {{- with $server.extraContainers }}{{ toYaml . | nindent 4 }}{{ end }}
  volumes:
    {{- if $stateless }}
    - {name: data, emptyDir: {}}
    {{- end }}
    - {name: home, emptyDir: {}}
    - {name: tmp, emptyDir: {}}
    - {name: config, configMap: {name: {{ $name }}}}
    {{- /* The sandbox would leave a second copy of config.yaml readable, so this volume has only the rules. */}}
    - {name: plangate-repo-config, configMap: {name: {{ $name }}, items: [{key: repos.yaml, path: repos.yaml}]}}
    {{- range $files }}
    - name: {{ first . }}
      secret:
        secretName: {{ index . 1 | quote }}
        defaultMode: 0440
        items: [{key: {{ index . 2 | quote }}, path: {{ index . 2 | quote }}}]
    {{- end }}
    {{- range $folders }}
    - name: {{ quote .name }}
      secret:
        secretName: {{ quote .secret }}
        defaultMode: 0440
        {{- with .items }}
        items: {{ toJson . }}
        {{- end }}
    {{- end }}
    {{- with $server.extraVolumes }}{{ toYaml . | nindent 4 }}{{ end }}
{{- end -}}
