//! Serialises a long list in chunks, so that every core can decode it.

use rayon::prelude::*;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

const ITEMS: usize = 512;

pub fn serialize<T, S>(items: &[T], serializer: S) -> Result<S::Ok, S::Error>
where
    T: Serialize + Sync,
    S: Serializer,
{
    let chunks: Result<Vec<_>, _> = items.par_chunks(ITEMS).map(postcard::to_stdvec).collect();
    chunks.map_err(ser::Error::custom)?.serialize(serializer)
}

pub fn deserialize<'de, T, D>(deserializer: D) -> Result<Vec<T>, D::Error>
where
    T: DeserializeOwned + Send,
    D: Deserializer<'de>,
{
    let chunks = Vec::<&[u8]>::deserialize(deserializer)?;
    let chunks: Result<Vec<Vec<T>>, _> = chunks.into_par_iter().map(postcard::from_bytes).collect();
    Ok(chunks.map_err(de::Error::custom)?.into_iter().flatten().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct List(#[serde(with = "super")] Vec<String>);

    #[test]
    fn a_list_of_any_length_comes_back_in_order() {
        for len in [0, 1, ITEMS, 3 * ITEMS + 1] {
            let list = List((0..len).map(|n| n.to_string()).collect());
            assert_eq!(postcard::from_bytes(&postcard::to_stdvec(&list).unwrap()), Ok(list));
        }
    }
}
