//! The built-in files are embedded by a macro that Cargo cannot see into.

fn main() {
    for folder in ["pipelines", "queries", "data/demo", "src/languages/java"] {
        println!("cargo::rerun-if-changed={folder}");
    }
}
