//! Java's notations, with the meaning that they have in Java.

mod regex;

pub use regex::{Groups, Matcher, Regex, Replacement, TooHard};
