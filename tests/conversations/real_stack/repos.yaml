repos:
- id: /.*/
  environments:
  - name: dev
    dirs: ["live/dev/**"]
    approval_covers: layers
    credentials:
      plan:
        aws: {role_arn: "arn:aws:iam::111111111111:role/plan"}
      apply:
        aws: {role_arn: "arn:aws:iam::111111111111:role/apply"}
  - name: stage
    dirs: ["live/stage/**"]
    after: [dev]
    approval_covers: layers
    drift: {}
    credentials:
      plan:
        aws: {role_arn: "arn:aws:iam::222222222222:role/plan"}
      apply:
        aws: {role_arn: "arn:aws:iam::222222222222:role/apply"}
  - name: prod
    dirs: ["live/prod/**"]
    after: [stage]
    protected: true
    approvals: 2
    approvers: [reviewer, maintainer]
    drift: {}
    credentials:
      plan:
        aws: {role_arn: "arn:aws:iam::333333333333:role/plan"}
      apply:
        aws: {role_arn: "arn:aws:iam::333333333333:role/apply"}
