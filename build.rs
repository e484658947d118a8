fn main() {
    // The migrations are compiled in, and cargo does not otherwise notice a new one.
    println!("cargo:rerun-if-changed=migrations");
}
