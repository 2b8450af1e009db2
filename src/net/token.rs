use std::fmt;

use serde::Deserialize;

use crate::units::written_as;

/// A bearer token. No message shows it.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Token(pub String);

written_as!(Token, { "type": "string" });

impl TryFrom<String> for Token {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let token = text.trim();
        let is_sound = !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
        is_sound.then(|| Self(token.into())).ok_or("a token is one word of ASCII, without \"Bearer\" before it")
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Token")
    }
}
