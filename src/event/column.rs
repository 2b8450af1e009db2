use std::sync::Arc;

/// The values that the events of a batch have for one header, all in one buffer.
#[derive(Clone, Debug)]
pub struct Column {
    name: Arc<str>,
    text: String,
    /// Where each event's value ends, and whether it has one. Events past the last entry have none.
    ends: Vec<(u32, bool)>,
}

impl Column {
    pub fn new(name: &Arc<str>) -> Self {
        Self { name: name.clone(), text: String::new(), ends: Vec::new() }
    }

    pub fn name(&self) -> &Arc<str> {
        &self.name
    }

    /// Gives a value to the event `row`, which must come after those that have one.
    #[inline]
    pub fn set(&mut self, row: u32, value: &str) {
        debug_assert!(self.ends.len() <= row as usize);
        self.ends.resize(row as usize, (self.text.len() as u32, false));
        self.text.push_str(value);
        self.ends.push((u32::try_from(self.text.len()).expect("a batch is far below 4 GiB"), true));
    }

    /// The same, with U+FFFD for bytes that are not UTF-8.
    #[inline]
    pub fn set_bytes(&mut self, row: u32, value: &[u8]) {
        match str::from_utf8(value) {
            Ok(value) => self.set(row, value),
            Err(_) => self.set(row, &String::from_utf8_lossy(value)),
        }
    }

    #[inline]
    pub fn get(&self, row: u32) -> Option<&str> {
        let &(end, is_set) = self.ends.get(row as usize)?;
        let start = row.checked_sub(1).map_or(0, |before| self.ends[before as usize].0);
        is_set.then(|| &self.text[start as usize..end as usize])
    }

    pub(super) fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// A column of the same name, with one event for each of `values`.
    pub(super) fn with_values<'a>(&self, values: impl Iterator<Item = Option<&'a str>>) -> Self {
        let mut column = Self::new(&self.name);
        (0..)
            .zip(values)
            .filter_map(|(row, value)| Some((row, value?)))
            .for_each(|(row, value)| column.set(row, value));
        column
    }

    pub(super) fn memory_bytes(&self) -> usize {
        self.text.capacity() + self.ends.capacity() * size_of::<(u32, bool)>()
    }
}
