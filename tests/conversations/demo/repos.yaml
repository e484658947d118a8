repos:
- id: /.*/
  checks: {fmt: warn, validate: block}
  environments:
  - name: dev
    dirs: ["live/dev/**"]
  - name: stage
    dirs: ["live/stage/**"]
  - name: prod
    dirs: ["live/prod/**"]
    protected: true
    approvals: 2
    approvers: [reviewer, maintainer]
    after: [stage]
