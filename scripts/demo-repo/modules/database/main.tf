variable "name" {
  type = string
}

variable "network_id" {
  type = string
}

variable "storage_gb" {
  type = number
}

resource "terraform_data" "database" {
  input = {
    name       = var.name
    network_id = var.network_id
    storage_gb = var.storage_gb
  }
}

output "id" {
  value = terraform_data.database.id
}
