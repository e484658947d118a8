repos:
- id: /.*/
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
