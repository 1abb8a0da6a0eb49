//! Stores once each file that several installs have.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::Result;
use walkdir::WalkDir;

/// Makes the files of a finished `install` hard links into `pool`. No sandbox may write to either.
pub fn share(install: &Path, pool: &Path) -> Result<()> {
    fs::create_dir_all(pool)?;
    let spare = install.with_extension("link");
    for found in WalkDir::new(install).into_iter().flatten() {
        let metadata = found.metadata()?;
        // A package manager with a store of its own has done this.
        if !metadata.is_file() || metadata.nlink() > 1 || metadata.len() == 0 {
            continue;
        }
        let Ok(bytes) = fs::read(found.path()) else { continue };
        let pooled =
            pool.join(format!("{}-{:o}", &blake3::hash(&bytes).to_hex()[..32], metadata.mode()));
        // A file that cannot be linked, say for the limit on links, stays a copy.
        if fs::hard_link(found.path(), &pooled).is_err()
            && fs::hard_link(&pooled, &spare).is_ok()
            && fs::rename(&spare, found.path()).is_err()
        {
            fs::remove_file(&spare)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn like_files_become_one_and_others_stay() {
        let dir = tempfile::tempdir().unwrap();
        let at = |path: &str| dir.path().join(path);
        for (install, own) in [("a", "1"), ("b", "2")] {
            fs::create_dir(at(install)).unwrap();
            fs::write(at(install).join("same"), "same").unwrap();
            fs::write(at(install).join("own"), own).unwrap();
            share(&at(install), &at("pool")).unwrap();
        }
        let inode = |path| at(path).metadata().unwrap().ino();
        assert_eq!(inode("a/same"), inode("b/same"));
        let texts = ["a/own", "b/own", "b/same"].map(|path| fs::read_to_string(at(path)).unwrap());
        assert_eq!(texts, ["1", "2", "same"]);
    }
}
