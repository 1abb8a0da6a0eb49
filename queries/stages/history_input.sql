SELECT repo, clone_path, tip FROM repositories WHERE status = 'done' ORDER BY repo
