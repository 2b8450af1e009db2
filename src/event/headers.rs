use std::sync::Arc;

/// An immutable set of headers, ordered by name. Clones share their storage.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Headers(Arc<[(Box<str>, Box<str>)]>);

impl Headers {
    /// Milliseconds since the epoch; it overrides the time at which an event was read.
    pub const TIMESTAMP: &str = "timestamp";

    pub fn get(&self, name: &str) -> Option<&str> {
        self.iter().find(|(key, _)| *key == name).map(|(_, value)| value)
    }

    /// The time that [`Self::TIMESTAMP`] states, if it is a number.
    pub fn time_ms(&self) -> Option<i64> {
        Self::time_of(self.get(Self::TIMESTAMP)?)
    }

    /// The limit on the headers that come with one event from outside.
    pub fn check_size(count: usize, bytes: usize) -> Result<(), &'static str> {
        if count > 1024 || bytes > 1 << 20 {
            Err("an event has more than 1,024 headers, or 1 MiB of them")
        } else {
            Ok(())
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (&**name, &**value))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A copy in which `name` has `value`.
    pub fn with(&self, name: &str, value: &str) -> Self {
        self.iter().chain([(name, value)]).collect()
    }

    /// A copy that lacks some headers, unless it has none of them.
    pub fn without(&self, mut is_removed: impl FnMut(&str) -> bool) -> Option<Self> {
        self.iter()
            .any(|(name, _)| is_removed(name))
            .then(|| self.iter().filter(|(name, _)| !is_removed(name)).collect())
    }

    /// The time that a [`Headers::TIMESTAMP`] of this value gives, if it is one.
    pub fn time_of(value: &str) -> Option<i64> {
        value.trim().parse().ok().filter(|&time_ms| jiff::Timestamp::from_millisecond(time_ms).is_ok())
    }

    pub(super) fn memory_bytes(&self) -> usize {
        size_of_val(&*self.0) + self.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>()
    }
}

/// Of two headers with one name, the later is kept.
impl<N: Into<Box<str>>, V: Into<Box<str>>> FromIterator<(N, V)> for Headers {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        let mut pairs: Vec<(Box<str>, Box<str>)> =
            pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        pairs.reverse();
        pairs.sort_by(|a, b| a.0.cmp(&b.0));
        pairs.dedup_by(|a, b| a.0 == b.0);
        Self(pairs.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_later_value_of_a_name_wins() {
        let headers = Headers::from_iter([("b", "1"), ("a", "2")]).with("b", "3");
        assert_eq!(headers.iter().collect::<Vec<_>>(), [("a", "2"), ("b", "3")]);
    }
}
