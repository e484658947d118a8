# shellcheck shell=bash
# What the demo shows, one function a scene, in the words of steps.sh.

scene_plan_approve_apply() {
  local pull

  say "author opens a pull request that scales live/dev/app from 2 replicas to 3, and plangate plans it"
  propose author live/dev/app replicas 3 "Run three replicas in dev"
  expect_success "$pull" plangate/plan
  expect_reply "$pull" 'replicas += 2 -> 3'

  say "author comments /apply, and is refused: nobody has approved the plan"
  comment author "$pull" /apply
  expect_reply "$pull" approval
  expect_state live/dev/app replicas 2

  say "reviewer approves"
  approve reviewer "$pull"

  say "author comments /apply again, and plangate applies the plan that reviewer saw"
  comment author "$pull" /apply
  expect_success "$pull" plangate/apply
  expect_reply "$pull" live/dev/app
  expect_state live/dev/app replicas 3
  expect_state live/prod/app replicas 2
}
