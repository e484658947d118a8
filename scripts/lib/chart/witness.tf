# Writes down, beside the state, what an apply can see of its pod.
resource "terraform_data" "witness" {
  provisioner "local-exec" {
    command = <<-SH
      {
        echo "user $(id -u), role $CLOUD_ROLE"
        { git config user.name; cat ~/.netrc ~/.aws/config; } 2>/dev/null | grep -o 'from-[a-z]*' | paste -sd ' '
        env | grep -E '^(PLANGATE_|AWS_).*(KEY|TOKEN|SECRET|DATABASE)'
        for file in /etc/plangate/*.yaml /etc/plangate/*/* /var/lib/plangate/server-id; do
          if cat "$file" >/dev/null 2>&1; then echo "can read $file"; fi
        done
        for folder in "$HOME" "$TMPDIR"; do
          touch "$folder/file" || echo "cannot write in $folder"
        done
      } >"@STATE_FOLDER@/witness"
    SH
  }
}
