terraform {
  backend "s3" {
    bucket       = "shop-state-prod"
    key          = "app/terraform.tfstate"
    region       = "eu-west-1"
    use_lockfile = true
  }
}

provider "aws" {
  region              = "eu-west-1"
  allowed_account_ids = ["333333333333"]

  default_tags {
    tags = { Environment = "prod" }
  }
}

data "terraform_remote_state" "network" {
  backend = "s3"
  config = {
    bucket = "shop-state-prod"
    key    = "network/terraform.tfstate"
    region = "eu-west-1"
  }
}

module "app" {
  source      = "../../../modules/app"
  environment = "prod"
  vpc_id      = data.terraform_remote_state.network.outputs.vpc_id
  subnet_ids  = data.terraform_remote_state.network.outputs.subnet_ids
}
