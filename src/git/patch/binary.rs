//! Git's binary hunks: zlib in base 85, holding a whole file or a delta.

use std::io::{Read, Write};

use anyhow::Result;
use flate2::Compression;
use flate2::read::ZlibDecoder;
use flate2::write::ZlibEncoder;

use super::Conflict;

const DIGITS: &[u8; 85] =
    b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
/// A line starts with the letter that counts its bytes.
const LENGTHS: &[u8; 52] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
/// A few lines can inflate to any size.
const MAX_BYTES: usize = 128 << 20;

pub fn literal(bytes: &[u8]) -> Result<String> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes)?;
    let mut text = format!("literal {}\n", bytes.len());
    for line in encoder.finish()?.chunks(LENGTHS.len()) {
        text.push(LENGTHS[line.len() - 1].into());
        for group in line.chunks(4) {
            let mut word = [0; 4];
            word[..group.len()].copy_from_slice(group);
            let word = u32::from_be_bytes(word);
            text.extend(
                [4, 3, 2, 1, 0]
                    .map(|place| char::from(DIGITS[(word / 85u32.pow(place) % 85) as usize])),
            );
        }
        text.push('\n');
    }
    Ok(text + "\n")
}

pub fn decode(lines: &[&str]) -> Result<Vec<u8>, Conflict> {
    let decode_line = |line: &&str| {
        let (length, groups) = line.trim_end().as_bytes().split_first()?;
        let mut bytes = Vec::new();
        for group in groups.chunks(5) {
            let word = group.iter().try_fold(0u32, |word, digit| {
                word.checked_mul(85)?.checked_add(memchr::memchr(*digit, DIGITS)? as u32)
            });
            bytes.extend(word?.to_be_bytes());
        }
        bytes.truncate(memchr::memchr(*length, LENGTHS)? + 1);
        Some(bytes)
    };
    let deflated =
        lines.iter().map(decode_line).collect::<Option<Vec<_>>>().ok_or_else(damaged)?.concat();
    let mut bytes = Vec::new();
    match ZlibDecoder::new(&deflated[..]).take(MAX_BYTES as u64).read_to_end(&mut bytes) {
        Ok(length) if length < MAX_BYTES => Ok(bytes),
        _ => Err(damaged()),
    }
}

pub fn apply_delta(base: &[u8], delta: &[u8]) -> Result<Vec<u8>, Conflict> {
    expand(base, &mut delta.iter().copied()).ok_or_else(damaged)
}

/// The format is "Deltified representation" in gitformat-pack(5).
fn expand(base: &[u8], delta: &mut impl Iterator<Item = u8>) -> Option<Vec<u8>> {
    let (base_size, size) = (varint(delta)?, varint(delta)?);
    if base_size != base.len() || size > MAX_BYTES {
        return None;
    }
    let mut result = Vec::new();
    while let Some(instruction) = delta.next().filter(|_| result.len() <= size) {
        if instruction < 0x80 {
            result.extend(delta.by_ref().take(instruction.into()));
            continue;
        }
        let mut field = |bits: std::ops::Range<u8>| {
            let first = bits.start;
            let mut present = bits.filter(|bit| instruction & (1 << bit) != 0);
            present.try_fold(0, |value, bit| {
                Some(value | usize::from(delta.next()?) << (8 * (bit - first)))
            })
        };
        let (offset, length) = (field(0..4)?, field(4..7)?);
        result.extend(base.get(offset..offset + if length == 0 { 0x10000 } else { length })?);
    }
    (result.len() == size).then_some(result)
}

fn varint(bytes: &mut impl Iterator<Item = u8>) -> Option<usize> {
    let mut value = 0;
    for shift in (0..35).step_by(7) {
        let byte = bytes.next()?;
        value |= usize::from(byte & 0x7F) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

fn damaged() -> Conflict {
    Conflict(format!("a binary hunk is damaged, for another file, or over {} MiB", MAX_BYTES >> 20))
}
