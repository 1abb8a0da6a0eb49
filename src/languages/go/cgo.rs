//! C code in Go packages. It needs a C compiler, so it is turned on only where tests depend on some.

use std::path::{Path, PathBuf};

use anyhow::Result;
use walkdir::WalkDir;

use crate::sandbox::files::{read_within, write_within};

/// Exits with 0 if the tests of the package that it runs in depend on cgo outside the standard library.
pub const IS_USED: &str = "CGO_ENABLED=1 go list -e -deps -test \
    -f '{{if and .CgoFiles (not .Standard)}}{{.ImportPath}}{{end}}' . | grep .";

const SALT: &str = "foresight_state.h";

/// Go's build cache knows nothing of a header outside a package's folder, so one state could get C
/// code that was compiled for another. This gives each of the tree's packages with C code a header
/// that no other state has, and returns them.
pub fn keep_out_of_cache(tree: &Path) -> Result<Vec<PathBuf>> {
    let text = format!("// {:032x}\n", fastrand::u128(..));
    let mut written = Vec::new();
    for entry in WalkDir::new(tree).into_iter().flatten() {
        let path = entry.path().strip_prefix(tree)?;
        let is_cgo = |file: &str| {
            file.ends_with(".go")
                && read_within(tree, file)
                    .is_none_or(|code| code.contains("\"C\"") || code.contains("`C`"))
        };
        if path.to_str().is_some_and(is_cgo) {
            let salt = path.with_file_name(SALT);
            write_within(tree, &salt.to_string_lossy(), &text)?;
            written.push(tree.join(salt));
        }
    }
    Ok(written)
}
