fn main() {
    widerow_builder::Build::new(".").embed();
}
