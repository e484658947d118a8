repos:
- id: /.*/
  environments:
  - name: dev
    dirs: ["live/dev/**"]
  - name: stage
    dirs: ["live/stage/**"]
  - name: prod
    dirs: ["live/prod/**"]
    after: [stage]
    approvals: 2
    approvers: [reviewer, maintainer]
    checks: {fmt: warn, validate: block}
