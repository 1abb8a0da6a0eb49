//! A patch is text, but its file need not be UTF-8. Such a byte stands in it as a private-use character.

use std::borrow::Cow;

const FIRST_STAND_IN: u32 = 0x10_fe00;

pub fn stand_in(byte: u8) -> char {
    char::from_u32(FIRST_STAND_IN + u32::from(byte)).expect("the range holds only characters")
}

pub fn bytes(text: &str) -> Cow<'_, [u8]> {
    if text.is_ascii() {
        return text.as_bytes().into();
    }
    let raw = |c: char| u8::try_from(u32::from(c).checked_sub(FIRST_STAND_IN)?).ok();
    let encoded = |c: char| raw(c).map_or_else(|| c.to_string().into_bytes(), |byte| vec![byte]);
    text.chars().flat_map(encoded).collect()
}
