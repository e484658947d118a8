# Markup in an address and in values. None of it may run, load, or mention anyone.
resource "terraform_data" "banner" {
  for_each = toset(["<img src=x onerror=window.hasRun=1>`|@maintainer"])

  input = {
    script = "</pre></details><script>window.hasRun=1</script>"
    wide   = join("", [for n in range(60) : "wide"])
    fenced = <<-TEXT
      ```
      <h1 id=escaped>@maintainer</h1>
      ````
      [a link](/escaped)
    TEXT
  }
}
