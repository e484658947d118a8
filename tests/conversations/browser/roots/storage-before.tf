resource "terraform_data" "orders_db" {
  triggers_replace = {
    engine = "postgres-15"
  }
}

resource "terraform_data" "legacy_cache" {
  triggers_replace = {
    engine = "memcached"
    nodes  = 3
  }
}

resource "terraform_data" "uploads" {
  input = {
    bucket     = "shop-uploads"
    region     = "eu-central-1"
    versioning = true
  }
}

resource "terraform_data" "backups" {
  input = {
    keep_days = 7
  }
}
