{{- with .Values.prometheusRule }}{{ if .enabled }}
{{- $name := include "plangate.name" $ }}
{{- $pods := .selector | default (printf "namespace=%q, service=%q" $.Release.Namespace (print $name "-pods")) }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "plangate.metadata" (list $ $name (dict "labels" .additionalLabels)) }}
spec:
  groups:
    - name: plangate
      rules:
        - alert: PlangateDown
          expr: |
            absent(up{ {{- $pods -}} } == 1)
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: No plangate server answers. Look at the pods, then give again the commands of this time.
        - alert: PlangateRefusesWebhooks
          expr: |
            sum(increase(plangate_webhooks_total{ {{- $pods }}, status="503"}[5m])) > 0
            or min(plangate_database_up{ {{- $pods -}} }) == 0
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: plangate cannot store webhooks, so commands are lost. Check the database and its disk.
        - alert: PlangateStalled
          # A run that is tried again and again is stalled only between its attempts.
          expr: |
            max by (kind) (max_over_time(plangate_stalls{ {{- $pods }}, kind=~"sync|run|poll"}[3m])) > 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: Work does not go on. `plangate doctor` names the repository or pull request, and the cause.
        - alert: PlangateNeedsAPerson
          expr: |
            max by (kind) (plangate_stalls{ {{- $pods }}, kind=~"pause|event"}) > 0
          labels: {severity: warning}
          annotations:
            summary: An apply was interrupted, or an event was given up. `plangate doctor` names the pull request.
        - alert: PlangateRunsNothing
          expr: |
            max(plangate_queue_depth{ {{- $pods }}, phase="plan"}) > 0 and max(plangate_runs_running{ {{- $pods -}} }) == 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: Plans wait and no server takes them. `plangate doctor` names the environments without a worker.
        {{- $refused := printf "plangate_rules_reloads_total{%s, result=\"refused\"}" $pods }}
        - alert: PlangateRulesRefused
          # The series begins with the first refusal, which increase() therefore does not see.
          expr: |
            sum(increase({{ $refused }}[15m])) > 0
            or count({{ $refused }} unless {{ $refused }} offset 15m) > 0
          labels: {severity: warning}
          annotations:
            summary: A server has refused the new repos.yaml, and keeps the earlier rules. Its log has the cause. Correct repoConfig.
        - alert: PlangateRateLimitLow
          expr: |
            min by (forge) (plangate_forge_rate_limit_remaining{ {{- $pods -}} }) < 250
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: The forge's rate limit is nearly used up, so lost webhooks are found late. Give the bot an account of its own.
{{- end }}{{ end }}
