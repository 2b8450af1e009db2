//! The batches that a network sink has been given since its last commit, and how far the server has taken them.
//!
//! One batch can take many requests. After a failure the runner writes it again, and the sink goes on where it was.
//! Otherwise each failure would repeat thousands of events, and a server that fails often would never get the last.

use std::collections::VecDeque;

use crate::event::Batch;
use crate::flow::Rejected;

#[derive(Default)]
pub struct Outbox {
    written: Vec<Entry>,
    /// How many of `written` are settled to their end.
    done: usize,
    /// What had been written before the last failure.
    earlier: VecDeque<Entry>,
}

struct Entry {
    batch: Batch,
    /// How many of its events the server has confirmed, or refused for good.
    settled: usize,
    rejected: Vec<Rejected>,
}

impl Outbox {
    /// Returns how many of its events are settled already.
    pub fn add(&mut self, batch: &Batch) -> usize {
        if batch.is_empty() {
            return 0;
        }
        let identity = |batch: &Batch| (batch.text().as_ptr(), batch.len(), batch.read_at());
        let known = self.earlier.pop_front_if(|entry| identity(&entry.batch) == identity(batch));
        if known.is_none() {
            // Another sink has delivered them.
            self.earlier.clear();
        }
        let entry = known.unwrap_or_else(|| Entry { batch: batch.clone(), settled: 0, rejected: Vec::new() });
        let settled = entry.settled;
        self.written.push(entry);
        self.confirm(0);
        settled
    }

    /// The batches that have events left, each with the number of the first.
    pub fn unsettled(&self) -> Vec<(Batch, usize)> {
        self.written[self.done..].iter().map(|entry| (entry.batch.clone(), entry.settled)).collect()
    }

    /// The server has the next `events`.
    pub fn confirm(&mut self, mut events: usize) {
        while let Some(entry) = self.written.get_mut(self.done) {
            let taken = events.min(entry.batch.len() - entry.settled);
            (entry.settled, events) = (entry.settled + taken, events - taken);
            if entry.settled < entry.batch.len() {
                return;
            }
            self.done += 1;
        }
    }

    /// The next event can never be delivered.
    pub fn reject(&mut self, rejected: Rejected) {
        self.written[self.done].rejected.push(rejected);
        self.confirm(1);
    }

    pub fn rejected(&self) -> Vec<Rejected> {
        self.written.iter().flat_map(|entry| entry.rejected.iter().cloned()).collect()
    }

    pub fn commit(&mut self) {
        (self.written, self.done) = (Vec::new(), 0);
    }

    /// All that was written will be written again.
    pub fn start_over(&mut self) {
        let begun = self.written.drain(..).rev().filter(|entry| entry.settled > 0);
        begun.for_each(|entry| self.earlier.push_front(entry));
        self.done = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::Headers;

    fn three() -> Batch {
        Batch::from_lines(b"a\nb\nc\n".to_vec().into(), Headers::default(), 0)
    }

    #[test]
    fn goes_on_where_it_failed_but_only_with_the_same_batches() {
        let (mut outbox, batches) = (Outbox::default(), [three(), three(), three()]);
        assert_eq!(batches.each_ref().map(|batch| outbox.add(batch)), [0, 0, 0]);
        outbox.confirm(3);
        outbox.reject(Rejected::new(&batches[1].events().next().unwrap(), "no".into()));
        outbox.start_over();
        assert_eq!(outbox.add(&batches[0]), 3);
        outbox.start_over();
        assert_eq!(batches.each_ref().map(|batch| outbox.add(batch)), [3, 1, 0]);
        assert_eq!(outbox.unsettled().iter().map(|(_, first)| *first).collect::<Vec<_>>(), [1, 0]);
        assert_eq!(outbox.rejected().len(), 1);
        outbox.start_over();
        assert_eq!(outbox.add(&three()), 0);
    }
}
