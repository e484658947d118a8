terraform_binary = "tofu"

remote_state {
  backend = "s3"
  generate = {
    path      = "backend.tf"
    if_exists = "overwrite"
  }
  config = {
    bucket       = "shop-state-stage"
    key          = "${path_relative_to_include()}/terraform.tfstate"
    region       = "eu-west-1"
    encrypt      = true
    use_lockfile = true
  }
}

generate "provider" {
  path      = "provider.tf"
  if_exists = "overwrite"
  contents  = <<-HCL
    provider "aws" {
      region              = "eu-west-1"
      allowed_account_ids = ["222222222222"]

      default_tags {
        tags = { Environment = "stage" }
      }
    }
  HCL
}

inputs = {
  environment = "stage"
}
