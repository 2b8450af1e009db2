//! Matching the generations of a chain with the files that are there now.
//!
//! Known generations have the first pick, by inode and then by content. Only a file that none of
//! them can account for begins a new one. Whenever the ground moves under an attempt, it starts again.

use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

use super::Tailer;
use super::agenda::Suspicion;
use super::claim::Share;
use super::content::not_regular;
use super::events::Caught;
use super::generation::Key;
use super::identity::{Status, age, is_absence};
use super::record::{Form, Name, Presence, Role};
use super::rotation::{Kinship, origins, scheme};
use super::sighting::{Haunts, Sighting};

/// After this many fresh starts, a chain that never stands still is taken as it is.
const MAX_UPSETS: u8 = 200;
/// The pause before each fresh start but the first few.
const UPSET_PAUSE: Duration = Duration::from_millis(5);
/// The pause while an archive is being read through, or a spooled file settles.
const WAIT: Duration = Duration::from_millis(20);
/// How long a generation with unread bytes is searched for before they are reported lost.
const SEARCH: Duration = Duration::from_secs(2);
/// The same while a file that might hold them cannot be read.
const HINDERED_SEARCH: Duration = Duration::from_secs(30);
/// An archive that is still unfinished after this long is reported.
const ARCHIVE_PATIENCE: Duration = Duration::from_secs(5);
/// How many generations a file is compared with, besides one that had its name.
const MAX_CLAIMANTS: usize = 64;

/// One attempt at one chain.
pub struct Attempt {
    pub chain: Name,
    haunts: Haunts,
    /// Whether a change of the folders makes it start again.
    is_strict: bool,
    homes_lost: u64,
    /// Something may be different later without any folder showing it.
    pub wants_retry: bool,
    /// A file can be judged as soon as another has become a generation.
    pub has_waiting_copy: bool,
    /// A file of the chain cannot be read.
    is_hindered: bool,
    /// It cannot be finished yet, through no change in the folders.
    is_waiting: bool,
}

/// The attempt rests on something that is no longer true.
pub struct Upset;

impl Tailer {
    pub(super) fn reconcile(&mut self, chain: Name, mut suspicion: Suspicion) {
        if self.may_be_sought(&chain) {
            return self.agenda.add_for(Instant::now() + WAIT, chain, Suspicion { retries: 0, ..suspicion });
        }
        let homes_lost = self.homes_lost;
        for key in self.table.chain(&chain).to_vec() {
            self.inspect(key);
            if self.table.contains(key) {
                self.enqueue(key);
            }
        }
        self.outdated_twins(&chain).into_iter().for_each(|twin| self.table.discard(twin));
        if self.homes_lost != homes_lost {
            // A copy is made before its original goes, so only a later listing is sure to show it.
            suspicion.since = Instant::now();
        }
        if let Some(again) = self.agenda.take(&chain) {
            suspicion.since = suspicion.since.max(again.since);
            suspicion.caught.extend(again.caught);
        }
        let haunts = self.haunts(&chain);
        if let Err(later) = self.refresh(&haunts, suspicion.since) {
            return self.agenda.add_for(later, chain, Suspicion { retries: 0, ..suspicion });
        }
        if !self.folders.changes.is_empty() {
            // The listing is newer than the looks above, and a name that they confirmed could hide an unknown file.
            return self.agenda.add(chain, Suspicion { retries: 0, ..suspicion });
        }
        let mut attempt = Attempt {
            chain: chain.clone(),
            haunts,
            is_strict: suspicion.upsets < MAX_UPSETS,
            homes_lost: self.homes_lost,
            wants_retry: false,
            has_waiting_copy: false,
            is_hindered: false,
            is_waiting: false,
        };
        if self.attempt(&mut attempt, &mut suspicion).is_err() {
            let now = Instant::now();
            if attempt.is_waiting {
                let pause = if self.surveyor.is_busy_with_other_than(&chain) { WAIT * 10 } else { WAIT };
                return self.agenda.add_for(now + pause, chain, Suspicion { retries: 0, ..suspicion });
            }
            attempt.haunts.folders.iter().for_each(|folder| self.folders.suspect(folder));
            let upsets = suspicion.upsets.saturating_add(1);
            let pause = if upsets > 2 { UPSET_PAUSE } else { Duration::ZERO };
            return self.agenda.add_for(now + pause, chain, Suspicion { since: now, upsets, retries: 0, ..suspicion });
        }
        if !attempt.is_hindered && !attempt.wants_retry {
            self.surveyor.forget(&chain);
        }
        let is_searching = self.table.chain(&chain).iter().any(|&key| self.table[key].is_searching());
        if self.once.is_none() && (attempt.wants_retry || attempt.is_hindered || is_searching) {
            let due = Instant::now() + self.settings.poll_interval * (1 << suspicion.retries.min(3));
            let retries = suspicion.retries.saturating_add(1);
            self.agenda.add_for(due, chain, Suspicion { retries, ..Suspicion::since(Instant::now()) });
        }
    }

    /// `app.1.log` must not become a log of its own before an `app.log` that has lost its file has had its look at it.
    fn may_be_sought(&self, chain: &Name) -> bool {
        origins(chain).any(|(origin, _)| {
            self.table.chain(&origin).iter().any(|&key| self.table[key].is_searching())
                && self.agenda.is_unsettled(&Name::from(&origin))
        })
    }

    fn attempt(&mut self, attempt: &mut Attempt, suspicion: &mut Suspicion) -> Result<(), Upset> {
        let chain = attempt.chain.clone();
        let mut sightings = self.look(attempt, suspicion)?;
        sightings.sort_by_cached_key(|sighting| sighting.age(&chain));
        let sightings = self.offer_all(attempt, sightings, Share::Whole)?;
        // A file that was being renamed during the listing could be older than those that were seen.
        let has_past = !self.table.chain(&chain).is_empty();
        let is_delicate = (has_past || sightings.len() > 1)
            && (sightings.iter().any(|sighting| self.label_for(&chain, sighting).is_some())
                || self.table.chain(&chain).iter().any(|&key| self.table[key].awaits_order()));
        if is_delicate && attempt.is_strict && self.has_stale_listing(attempt) {
            // If two looks in a row agree, it is other files that come and go.
            let known = self.table.chain(&chain).iter().map(|&key| &self.table[key].record);
            let view = known.map(|record| (record.path.clone(), record.id));
            let view: Vec<_> = view.chain(sightings.iter().map(|seen| (seen.path.clone(), seen.status.id))).collect();
            if std::mem::replace(&mut suspicion.view, view) != suspicion.view {
                return Err(Upset);
            }
        }
        let mut sightings = self.offer_all(attempt, sightings, Share::Beginning)?;
        let known = self.table.len();
        for index in 0..sightings.len() {
            self.check(attempt)?;
            if let Err(error) = self.adopt(attempt, &mut sightings, index) {
                self.hinder(attempt, &sightings[index], &error)?;
            }
        }
        self.check(attempt)?;
        if attempt.has_waiting_copy && self.table.len() > known {
            self.suspect(chain);
        }
        self.end_searches(attempt);
        Ok(())
    }

    pub(super) fn has_stale_listing(&self, attempt: &Attempt) -> bool {
        attempt.haunts.folders.iter().any(|folder| self.folders.may_be_stale(folder))
    }

    pub(super) fn is_upset(&self, attempt: &Attempt) -> bool {
        self.homes_lost != attempt.homes_lost
    }

    fn check(&self, attempt: &Attempt) -> Result<(), Upset> {
        if self.is_upset(attempt) { Err(Upset) } else { Ok(()) }
    }

    /// Follows the renames, and returns the files that remain.
    fn look(&mut self, attempt: &mut Attempt, suspicion: &Suspicion) -> Result<Vec<Sighting>, Upset> {
        let mut sightings: Vec<Sighting> = Vec::new();
        for (path, kinship) in self.candidates(&attempt.chain, &attempt.haunts) {
            let path = if path == *attempt.chain { attempt.chain.clone() } else { Name::from(&path) };
            let status = match Status::of(&path) {
                Ok(Some(status)) if status.is_regular => status,
                Ok(Some(status)) if !status.is_folder && self.settings.wants(&path) => {
                    self.report_trouble(path, &not_regular());
                    attempt.wants_retry = true;
                    continue;
                }
                Ok(Some(_))
                    if self.settings.pattern_of(&path).is_some_and(|pattern| pattern.as_literal().is_some()) =>
                {
                    self.report_trouble(
                        path,
                        &io::Error::other("it is a folder; end the path with /* to read its files"),
                    );
                    continue;
                }
                Ok(_) => {
                    self.agenda.troubles.remove(&path);
                    attempt.wants_retry |= path.is_symlink();
                    continue;
                }
                Err(error) => {
                    self.report_trouble(path, &error);
                    attempt.is_hindered = true;
                    continue;
                }
            };
            let sighting = Sighting { path, status, kinship, caught: None, survey: None };
            if !self.follow_inode(attempt, &sighting) {
                sightings.push(sighting);
            }
        }
        for Caught { path, content, .. } in &suspicion.caught {
            let Some(status) = content.status().ok().filter(|status| self.table.with_id(status.id).is_none()) else {
                continue;
            };
            if let Some(seen) = sightings.iter().find(|sighting| sighting.status.id == status.id) {
                // It was opened as the log, which proves what the log's rotated names look like.
                let proven = (**path == *attempt.chain && !self.settings.wants(&seen.path)).then(|| scheme(&seen.path));
                let alike = sightings.iter_mut().filter(|other| Some(scheme(&other.path)) == proven);
                alike.for_each(|other| other.kinship = other.kinship.map(|_| Kinship::Sure));
            } else {
                let (kinship, caught) = (Some(Kinship::Sure), Some(content.clone()));
                sightings.push(Sighting { path: path.into(), status, kinship, caught, survey: None });
            }
        }
        self.check(attempt).map(|()| sightings)
    }

    /// Says whether a generation has this file, which it then knows by this name if it has no other.
    fn follow_inode(&mut self, attempt: &mut Attempt, sighting: &Sighting) -> bool {
        let Some(key) = self.table.with_id(sighting.status.id) else { return false };
        self.take_back(key, &attempt.chain, sighting);
        let record = &self.table[key].record;
        let is_there = |name: &Name| Status::of(name).is_ok_and(|status| status.is_some_and(|s| s.id == record.id));
        if record.presence == Presence::Named && is_there(&record.path) {
            // A second name, which may lead elsewhere later.
            attempt.wants_retry |= self.settings.wants(&sighting.path);
            return true;
        }
        if record.form == Form::Archive && !sighting.status.stamp.is_unwritten_since(record.stamp) {
            return false;
        }
        if record.presence == Presence::Named && *record.chain() != attempt.chain {
            self.suspect(record.chain().clone());
        }
        self.rename(key, sighting);
        if !self.table.contains(key) {
            self.homes_lost += 1;
        }
        true
    }

    /// Returns the files that no generation takes.
    fn offer_all(
        &mut self,
        attempt: &mut Attempt,
        sightings: Vec<Sighting>,
        share: Share,
    ) -> Result<Vec<Sighting>, Upset> {
        self.let_twins_be_claimed(attempt, share)?;
        let mut unclaimed = Vec::new();
        let mut claimants = self.claimants(&attempt.chain);
        for mut sighting in sightings {
            match self.offer(&attempt.chain, &mut claimants, &mut sighting, share) {
                Ok(true) => {}
                Ok(false) => unclaimed.push(sighting),
                Err(error) => self.hinder(attempt, &sighting, &error)?,
            }
        }
        Ok(unclaimed)
    }

    /// Offers a file to the generations that look for one, and says whether one took it.
    fn offer(
        &mut self,
        chain: &Name,
        claimants: &mut Vec<Key>,
        sighting: &mut Sighting,
        share: Share,
    ) -> io::Result<bool> {
        let had_the_name =
            claimants.iter().skip(MAX_CLAIMANTS).find(|&&key| self.table[key].record.path == sighting.path);
        let mut tried: Vec<Key> = claimants.iter().take(MAX_CLAIMANTS).copied().collect();
        // One that is a mere banner fits the files of all the others. Equal ones take theirs in the order of time.
        tried.sort_by_key(|&key| {
            let record = &self.table[key].record;
            (self.precedence(key), std::cmp::Reverse(record.length()), record.stamp.modified)
        });
        for key in had_the_name.copied().into_iter().chain(tried) {
            if self.claim(key, chain, sighting, share)? {
                claimants.retain(|&other| other != key);
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// A generation that has lost its file goes on in its longest twin.
    fn let_twins_be_claimed(&mut self, attempt: &mut Attempt, share: Share) -> Result<(), Upset> {
        let mut twins = self.needed_twins(&attempt.chain);
        twins.sort_by_key(|&twin| std::cmp::Reverse(self.table[twin].record.length()));
        for twin in twins {
            let record = &self.table[twin].record;
            let caught = self.table[twin].content.clone().filter(|_| record.presence != Presence::Named);
            let status = caught.as_ref().map_or_else(|| Status::of(&record.path), |content| content.status().map(Some));
            let (Role::TwinOf(key), Ok(Some(status))) = (record.role, status) else {
                return if attempt.is_strict { Err(Upset) } else { Ok(()) };
            };
            if status.id != record.id {
                return Err(Upset);
            }
            let mut sighting = Sighting { path: record.path.clone(), status, kinship: None, caught, survey: None };
            match self.claim(key, &attempt.chain, &mut sighting, share) {
                Ok(true) => self.table.discard(twin),
                Ok(false) => {}
                Err(error) => self.hinder(attempt, &sighting, &error)?,
            }
        }
        Ok(())
    }

    /// A file could not be read.
    fn hinder(&mut self, attempt: &mut Attempt, sighting: &Sighting, error: &io::Error) -> Result<(), Upset> {
        let is_damaged = error.raw_os_error().is_none() && error.kind() != ErrorKind::NotFound;
        let patience = self.settings.spool.as_ref().map_or(ARCHIVE_PATIENCE, |spool| spool.settle);
        let is_young = age(sighting.status.stamp.changed) < patience;
        let is_spooled = self.settings.spool.is_some();
        attempt.is_waiting = matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) && is_damaged
            || (is_spooled && is_damaged && is_young && self.once.is_some());
        if attempt.is_waiting || (is_absence(error) && attempt.is_strict) {
            return Err(Upset);
        }
        attempt.is_hindered = true;
        if is_absence(error) || (is_damaged && is_young && self.once.is_none()) {
            return Ok(());
        }
        let unfinished = io::Error::other("it is an archive that ends too soon");
        let error = if error.kind() == ErrorKind::UnexpectedEof { &unfinished } else { error };
        if is_damaged && is_spooled && !self.writers.hold(sighting.status.id, patience) {
            self.set_aside(&sighting.path, error);
        } else {
            self.report_trouble(sighting.path.clone(), error);
        }
        Ok(())
    }

    fn end_searches(&mut self, attempt: &Attempt) {
        let is_blind = attempt.haunts.folders.iter().any(|folder| self.folders.is_unreadable(folder));
        for key in self.table.chain(&attempt.chain).to_vec() {
            if is_blind {
                // A failed look is not a deletion, but neither may it hold up the later generations.
                if self.table[key].is_searching() {
                    self.table[key].place.goal.get_or_insert(0);
                    self.let_next_go(key);
                }
                continue;
            }
            let generation = &self.table[key];
            let patience = match () {
                () if self.once.is_some() => Duration::ZERO,
                () if attempt.is_hindered => HINDERED_SEARCH,
                () if generation.has_unread() => SEARCH,
                () => Duration::ZERO,
            };
            if generation.is_searching() && generation.stirred_at.elapsed() >= patience {
                self.declare_gone(key, self.fate_of(key));
            }
        }
    }
}
