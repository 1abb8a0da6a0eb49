//! A long list whose saved items stay compressed until one of them is asked for.

use std::sync::OnceLock;

use rayon::prelude::*;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer, ser};

/// Items are unpacked `N` at a time.
pub struct Packed<T, const N: usize> {
    chunks: Vec<Chunk<T>>,
    /// The items after the last chunk.
    loose: Vec<T>,
}

struct Chunk<T> {
    bytes: Vec<u8>,
    items: OnceLock<Vec<T>>,
}

impl<T, const N: usize> Default for Packed<T, N> {
    fn default() -> Self {
        Self { chunks: Vec::new(), loose: Vec::new() }
    }
}

impl<T, const N: usize> Packed<T, N> {
    pub fn len(&self) -> usize {
        self.chunks.len() * N + self.loose.len()
    }

    pub fn push(&mut self, item: T) {
        self.loose.push(item);
    }

    /// The items from `start` on, which must have been pushed since the list was loaded.
    pub fn pushed_mut(&mut self, start: usize) -> &mut [T] {
        &mut self.loose[start - self.chunks.len() * N..]
    }
}

impl<T: DeserializeOwned, const N: usize> std::ops::Index<usize> for Packed<T, N> {
    type Output = T;

    fn index(&self, at: usize) -> &T {
        let Some(Chunk { bytes, items }) = self.chunks.get(at / N) else {
            return &self.loose[at - self.chunks.len() * N];
        };
        &items.get_or_init(|| unpack(bytes).expect("the cache's seal vouches for it"))[at % N]
    }
}

fn pack<T: Serialize>(items: &[T]) -> anyhow::Result<Vec<u8>> {
    Ok(zstd::bulk::compress(&postcard::to_stdvec(items)?, 1)?)
}

fn unpack<T: DeserializeOwned>(bytes: &[u8]) -> anyhow::Result<Vec<T>> {
    Ok(postcard::from_bytes(&zstd::decode_all(bytes)?)?)
}

/// The full chunks, then the items that are left over.
impl<T: Serialize + Sync, const N: usize> Serialize for Packed<T, N> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let full = self.loose.par_chunks_exact(N);
        let left_over = full.remainder();
        let new: Vec<_> = full.map(pack).collect::<Result<_, _>>().map_err(ser::Error::custom)?;
        let all: Vec<_> = self.chunks.iter().map(|chunk| &chunk.bytes).chain(&new).collect();
        (all, left_over).serialize(serializer)
    }
}

impl<'de, T: Deserialize<'de>, const N: usize> Deserialize<'de> for Packed<T, N> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (chunks, loose): (Vec<&[u8]>, _) = Deserialize::deserialize(deserializer)?;
        let chunk = |bytes: &[u8]| Chunk { bytes: bytes.to_vec(), items: OnceLock::new() };
        Ok(Self { chunks: chunks.into_iter().map(chunk).collect(), loose })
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
            list = postcard::from_bytes(&postcard::to_stdvec(&list).unwrap()).unwrap();
            assert_eq!(list.len(), len);
            for n in 0..len {
                assert_eq!(list[n], n.to_string());
                let unpacked = list.chunks.iter().filter(|chunk| chunk.items.get().is_some());
                assert_eq!(unpacked.count(), (n / 4 + 1).min(len / 4));
            }
        }
    }
}
