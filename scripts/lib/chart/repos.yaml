# What the upgrade brings. It adds no blocking check, which the plan from before it would rightly lack.
repos:
- id: /.*/
  environments:
  - name: dev
    dirs: ["live/dev/**"]
  - name: prod
    dirs: ["live/prod/**"]
    protected: true
