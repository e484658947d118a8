terraform {
  backend "s3" {
    bucket       = "shop-state-dev"
    key          = "app/terraform.tfstate"
    region       = "eu-west-1"
    use_lockfile = true
  }
}

provider "aws" {
  region              = "eu-west-1"
  allowed_account_ids = ["111111111111"]

  default_tags {
    tags = { Environment = "dev" }
  }
}

data "terraform_remote_state" "network" {
  backend = "s3"
  config = {
    bucket = "shop-state-dev"
    key    = "network/terraform.tfstate"
    region = "eu-west-1"
  }
}

module "app" {
  source      = "../../../modules/app"
  environment = "dev"
  vpc_id      = data.terraform_remote_state.network.outputs.vpc_id
  subnet_ids  = data.terraform_remote_state.network.outputs.subnet_ids
}
