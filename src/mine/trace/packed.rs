//! A long list whose saved items stay compressed until one of them is asked for.

use std::cell::RefCell;
use std::sync::OnceLock;

use anyhow::{Context, Result};
use bytes::Bytes;
use rayon::prelude::*;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use zstd::bulk::{Compressor, Decompressor};

/// Items are unpacked `N` at a time. The packed [`bytes`](Self::bytes) are saved apart from the
/// rest, so that loading need not copy them.
#[derive(Serialize, Deserialize)]
pub struct Packed<T, const N: usize> {
    chunks: Vec<Chunk<T>>,
    /// The items after the last chunk.
    loose: Vec<T>,
}

#[derive(Serialize, Deserialize)]
struct Chunk<T> {
    packed_len: usize,
    unpacked_len: usize,
    #[serde(skip)]
    bytes: Bytes,
    #[serde(skip, default = "OnceLock::new")]
    items: OnceLock<Vec<T>>,
}

thread_local! {
    // Making one takes longer than packing or unpacking a chunk.
    static COMPRESSOR: RefCell<Compressor<'static>> = RefCell::default();
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

impl<T: Serialize + DeserializeOwned> Chunk<T> {
    fn pack(items: Vec<T>) -> Result<Self> {
        let plain = postcard::to_stdvec(&items)?;
        let bytes = COMPRESSOR.with_borrow_mut(|compressor| compressor.compress(&plain))?;
        let (packed_len, unpacked_len) = (bytes.len(), plain.len());
        let bytes = bytes.into_boxed_slice().into();
        Ok(Self { packed_len, unpacked_len, bytes, items: items.into() })
    }

    fn unpack(&self) -> Result<Vec<T>> {
        let plain = DECOMPRESSOR.with_borrow_mut(|decompressor| {
            decompressor.decompress(&self.bytes, self.unpacked_len)
        });
        Ok(postcard::from_bytes(&plain?)?)
    }
}

impl<T, const N: usize> Default for Packed<T, N> {
    fn default() -> Self {
        Self { chunks: Vec::new(), loose: Vec::new() }
    }
}

impl<T: Serialize + DeserializeOwned + Send, const N: usize> Packed<T, N> {
    pub fn len(&self) -> usize {
        self.chunks.len() * N + self.loose.len()
    }

    pub fn push(&mut self, item: T) {
        self.loose.push(item);
    }

    /// The items from `start` on, which must have been pushed since the list was last packed.
    pub fn pushed_mut(&mut self, start: usize) -> &mut [T] {
        &mut self.loose[start - self.chunks.len() * N..]
    }

    /// Packs the loose items that fill a chunk.
    pub fn pack(&mut self) -> Result<()> {
        let full = self.loose.par_drain(..self.loose.len() / N * N).chunks(N);
        self.chunks.extend(full.map(Chunk::pack).collect::<Result<Vec<_>>>()?);
        Ok(())
    }

    pub fn bytes(&self) -> impl Iterator<Item = &[u8]> {
        self.chunks.iter().map(|chunk| &chunk.bytes[..])
    }

    /// Gives a deserialised list its packed bytes, which it takes from the start of `saved`.
    pub fn take_bytes(&mut self, saved: &mut Bytes) -> Result<()> {
        for chunk in &mut self.chunks {
            saved.get(..chunk.packed_len).context("a packed list is cut short")?;
            chunk.bytes = saved.split_to(chunk.packed_len);
        }
        Ok(())
    }
}

impl<T: Serialize + DeserializeOwned, const N: usize> std::ops::Index<usize> for Packed<T, N> {
    type Output = T;

    fn index(&self, at: usize) -> &T {
        let Some(chunk) = self.chunks.get(at / N) else {
            return &self.loose[at - self.chunks.len() * N];
        };
        let unpack = || chunk.unpack().expect("the cache's seal vouches for it");
        &chunk.items.get_or_init(unpack)[at % N]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_that_grows_between_saves_keeps_its_order_and_unpacks_only_what_is_read() {
        let mut list = Packed::<String, 4>::default();
        for len in [0, 1, 4, 13, 14, 24] {
            (list.len()..len).for_each(|n| list.push(n.to_string()));
            list.pack().unwrap();
            let mut saved = Bytes::from(Vec::from_iter(list.bytes()).concat());
            list = postcard::from_bytes(&postcard::to_stdvec(&list).unwrap()).unwrap();
            list.take_bytes(&mut saved).unwrap();
            assert_eq!(list.len(), len);
            for n in 0..len {
                assert_eq!(list[n], n.to_string());
                let unpacked = list.chunks.iter().filter(|chunk| chunk.items.get().is_some());
                assert_eq!(unpacked.count(), (n / 4 + 1).min(len / 4));
            }
        }
    }
}
