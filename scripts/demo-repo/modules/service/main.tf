variable "name" {
  type = string
}

variable "database_id" {
  type = string
}

variable "replicas" {
  type = number
}

variable "memory_mb" {
  type = number
}

resource "terraform_data" "service" {
  input = {
    name        = var.name
    database_id = var.database_id
    replicas    = var.replicas
    memory_mb   = var.memory_mb
  }
}
