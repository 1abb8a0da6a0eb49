#!/usr/bin/env bash
# Usage: base.sh DIR
# Fills DIR with a small system, cut from this machine's, so that no registry is needed for a base image.
set -euo pipefail
root=$1
mkdir -p "$root"/{etc,opt,proc,sys,dev,var/tmp,usr/{bin,lib,lib64}}
mkdir -m 1777 "$root/tmp"
mkdir -m 700 "$root/root"
for folder in bin lib lib64; do ln -s "usr/$folder" "$root/$folder"; done
echo 'root:x:0:0::/root:/bin/sh' >"$root/etc/passwd"
echo 'root:x:0:' >"$root/etc/group"

for name in sh bash env awk cat cp dd dirname flock git grep id ls mkdir mktemp rm setsid sleep stty touch true xargs; do
  cp -L "$(PATH=/usr/bin:/bin type -P "$name")" "$root/usr/bin/"
done
# What interpreters take from the system.
wanted='lib(dl|m|rt|util|pthread|resolv|crypt|gcc_s|stdc\+\+|z|bz2|lzma|ffi|ssl|crypto|sqlite3|uuid|expat)\.so\.'
{
  /sbin/ldconfig -p | grep -E "^\s$wanted"
  ldd "$root"/usr/bin/* | grep '^\s'
} | grep -oE '/[^ ]+' | sort -u | while read -r library; do install -D "$library" "$root$library"; done
