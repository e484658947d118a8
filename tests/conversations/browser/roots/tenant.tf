terraform {
  backend "local" {
    path = "$WORLD/state/@TENANT@.tfstate"
  }
}

resource "terraform_data" "queue" {
  triggers_replace = {
    shards = 1
  }
}

resource "terraform_data" "backups" {
  input = {
    keep_days = 7
  }
}
