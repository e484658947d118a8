# shellcheck shell=bash
# What the demo shows, one function a scene, in the words of steps.sh.

scene_plan_approve_apply() {
  local pull

  say "author opens a pull request that scales live/dev/app from 2 replicas to 3, and plangate plans it"
  propose author live/dev/app replicas 3 "Run three replicas in dev"
  expect_success "$pull" plangate/plan
  expect_success "$pull" plangate/checks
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

  say "author merges, which frees the root for others"
  merge author "$pull"
}

scene_two_pull_requests_on_one_root() {
  local pull first second

  say "Two pull requests change live/stage/app, one its replicas and one its memory, and reviewer approves both"
  propose author live/stage/app replicas 4 "Run four replicas in stage"
  first=$pull
  propose maintainer live/stage/app memory_mb 1024 "Give stage more memory"
  second=$pull
  for pull in "$first" "$second"; do
    expect_success "$pull" plangate/plan
    expect_success "$pull" plangate/checks
    approve reviewer "$pull"
  done

  say "#$first is applied, and holds the root until it is merged"
  comment author "$first" /apply
  expect_success "$first" plangate/apply
  expect_state live/stage/app replicas 4

  say "#$second asks to apply, and waits in line: its code would take the replicas back to 2"
  comment maintainer "$second" /apply
  expect_reply "$second" "#$first holds"
  expect_state live/stage/app memory_mb 512

  say "#$first is merged. plangate plans #$second again by itself, and shows what differs from the reviewed plan"
  merge author "$first"
  expect_reply "$second" "Planned again"

  say "reviewer approves the new plan, maintainer applies it, and the root has both changes"
  approve reviewer "$second"
  comment maintainer "$second" /apply
  expect_success "$second" plangate/apply
  expect_state live/stage/app replicas 4
  expect_state live/stage/app memory_mb 1024
  merge maintainer "$second"
}

scene_protected_prod() {
  local pull

  say "author proposes 5 replicas for live/prod/app, which the server's repos.yaml protects"
  propose author live/prod/app replicas 5 "Run five replicas in prod"
  expect_success "$pull" plangate/plan
  expect_success "$pull" plangate/checks
  expect_reply "$pull" '2 approvals'

  say "reviewer approves, but one approval is not enough here"
  approve reviewer "$pull"
  comment author "$pull" "/apply -e prod"
  expect_reply "$pull" 'needs 2 approvals'
  expect_state live/prod/app replicas 2

  say "maintainer approves too, and prod is applied"
  approve maintainer "$pull"
  comment author "$pull" "/apply -e prod"
  expect_success "$pull" plangate/apply
  expect_state live/prod/app replicas 5
  merge author "$pull"
}
