//! Has glibc's allocator reuse freed memory. Otherwise a short run keeps asking the kernel for
//! new pages in place of those that it just gave back.

/// Must be called before any thread is started. A user's own settings are left to rule.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub fn tune() {
    use nix::libc::{M_ARENA_MAX, M_MMAP_THRESHOLD, M_TOP_PAD, M_TRIM_THRESHOLD, c_int, mallopt};

    let is_setting = |name: &[u8]| name == b"GLIBC_TUNABLES" || name.starts_with(b"MALLOC_");
    if std::env::vars_os().any(|(name, _)| is_setting(name.as_encoded_bytes())) {
        return;
    }
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let settings = [
        // Thread pools take turns, so each can have what the one before it freed.
        (M_ARENA_MAX, c_int::try_from(cores).unwrap_or(0)),
        (M_TOP_PAD, 4 << 20),
        // Left alone, glibc raises these two as it goes, to just these values at most.
        (M_MMAP_THRESHOLD, 32 << 20),
        (M_TRIM_THRESHOLD, 64 << 20),
    ];
    for (setting, value) in settings {
        // SAFETY: no other thread is allocating, and a value that glibc refuses changes nothing.
        unsafe { mallopt(setting, value) };
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn tune() {}
