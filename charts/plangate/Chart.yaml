apiVersion: v2
name: plangate
description: A pull-request bot for Terraform and OpenTofu that applies only the reviewed plan
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
