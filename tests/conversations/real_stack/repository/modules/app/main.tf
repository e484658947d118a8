terraform {
  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = "~> 6.0"
    }
  }
}

variable "environment" {
  type = string
}

variable "vpc_id" {
  type = string
}

variable "subnet_ids" {
  type = list(string)
}

resource "aws_security_group" "shop" {
  name   = "shop-${var.environment}"
  vpc_id = var.vpc_id
  tags   = { Name = "shop-${var.environment}" }

  ingress {
    protocol    = "tcp"
    from_port   = 443
    to_port     = 443
    cidr_blocks = ["10.0.0.0/8"]
  }
}

resource "aws_cloudwatch_log_group" "shop" {
  name              = "/shop/${var.environment}"
  retention_in_days = 30
}

resource "aws_ssm_parameter" "subnets" {
  name  = "/shop/${var.environment}/subnets"
  type  = "StringList"
  value = join(",", var.subnet_ids)
}
