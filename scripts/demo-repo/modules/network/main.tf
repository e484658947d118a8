variable "name" {
  type = string
}

variable "zones" {
  type = number
}

resource "terraform_data" "network" {
  input = {
    name  = var.name
    zones = var.zones
  }
}

output "id" {
  value = terraform_data.network.id
}
