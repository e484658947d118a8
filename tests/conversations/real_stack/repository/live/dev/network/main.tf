terraform {
  backend "s3" {
    bucket       = "shop-state-dev"
    key          = "network/terraform.tfstate"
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

module "network" {
  source      = "../../../modules/network"
  environment = "dev"
  cidr_block  = "10.1.0.0/16"
}

output "vpc_id" {
  value = module.network.vpc_id
}

output "subnet_ids" {
  value = module.network.subnet_ids
}
