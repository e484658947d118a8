# Stops halfway until the test lets it go on, or for two minutes.
resource "terraform_data" "migration" {
  provisioner "local-exec" {
    quiet   = true
    command = <<-SHELL
      printf 'migrated %s\n' customers
      for second in $(seq 120); do [ -e "$WORLD/go-on" ] || sleep 1; done
      printf 'migrated %s\n' orders
      printf '<%s src=x onerror=window.hasRun=1>\n' img
    SHELL
  }
}
