terraform {
  backend "s3" {
    bucket       = "shop-state-prod"
    key          = "network/terraform.tfstate"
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

module "network" {
  source      = "../../../modules/network"
  environment = "prod"
  cidr_block  = "10.3.0.0/16"
}

output "vpc_id" {
  value = module.network.vpc_id
}

output "subnet_ids" {
  value = module.network.subnet_ids
}
