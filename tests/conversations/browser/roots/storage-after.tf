resource "terraform_data" "orders_db" {
  triggers_replace = {
    engine = "postgres-17"
  }
}

resource "terraform_data" "customer_uploads" {
  input = {
    bucket     = "shop-uploads"
    region     = "eu-central-1"
    versioning = true
  }
}

resource "terraform_data" "backups" {
  input = {
    keep_days = 30
  }
}
