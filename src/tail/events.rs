//! Change events. They wake the tailer early, and nothing depends on them.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use notify::event::{CreateKind, ModifyKind, RenameMode};
use notify::{Config, Event, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher as _};
use parking_lot::{Condvar, Mutex};

use super::Settings;
use super::content::Content;
use super::identity::{Status, is_absence};

/// Past this many paths, one look at everything is cheaper than remembering each.
const MAX_PATHS: usize = 16 << 10;
/// Writes that follow one another this closely are a steady load.
const STEADY_GAP: Duration = Duration::from_millis(4);
/// Under a steady load, lines gather for this long and are read together.
const GATHER: Duration = Duration::from_millis(20);

#[derive(Default)]
pub struct News {
    pub written: HashSet<PathBuf>,
    /// Names that came or went.
    pub named: HashSet<PathBuf>,
    /// New files, opened at once in case they are short-lived.
    pub caught: Vec<(PathBuf, Content)>,
    /// New files that were gone even so.
    pub missed: HashSet<PathBuf>,
    pub overflowed: bool,
    woken: bool,
}

/// Where the tailer waits.
#[derive(Default)]
pub struct Inbox {
    news: Mutex<News>,
    arrived: Condvar,
}

impl Inbox {
    pub fn wake(&self) {
        self.post(|_| {});
    }

    fn post(&self, add: impl FnOnce(&mut News)) {
        let mut news = self.news.lock();
        add(&mut news);
        if news.written.len() + news.named.len() + news.missed.len() > MAX_PATHS {
            *news = News { caught: std::mem::take(&mut news.caught), overflowed: true, ..News::default() };
        }
        news.woken = true;
        drop(news);
        self.arrived.notify_one();
    }

    pub fn take(&self, wait: Duration) -> Option<News> {
        let mut news = self.news.lock();
        if !news.woken && !wait.is_zero() {
            self.arrived.wait_for(&mut news, wait);
        }
        news.woken.then(|| std::mem::take(&mut *news))
    }
}

/// Watches folders. Names and writes have a queue each, so that a flood of writes delays no opening.
pub struct Watcher([RecommendedWatcher; 2]);

impl Watcher {
    /// At most `max_caught` descriptors wait in the inbox.
    pub fn new(inbox: &Arc<Inbox>, settings: &Arc<Settings>, max_caught: usize) -> notify::Result<Self> {
        let mut names =
            Names { inbox: inbox.clone(), settings: settings.clone(), max_caught, unopened: HashSet::new() };
        let mut writes = Writes { inbox: inbox.clone(), last: (PathBuf::new(), Instant::now()), streak: 0 };
        let only = |kinds| Config::default().with_event_kinds(kinds);
        let name_kinds = EventKindMask::CREATE | EventKindMask::REMOVE | EventKindMask::MODIFY_NAME;
        Ok(Self([
            RecommendedWatcher::new(move |event| names.handle(event), only(name_kinds))?,
            RecommendedWatcher::new(move |event| writes.handle(event), only(EventKindMask::MODIFY_DATA))?,
        ]))
    }

    pub fn watch(&mut self, folder: &Path) -> notify::Result<()> {
        self.0.iter_mut().try_for_each(|watcher| watcher.watch(folder, RecursiveMode::NonRecursive))
    }

    pub fn unwatch(&mut self, folder: &Path) {
        // The kernel has already dropped the watch of a deleted folder.
        self.0.iter_mut().for_each(|watcher| drop(watcher.unwatch(folder)));
    }
}

struct Names {
    inbox: Arc<Inbox>,
    settings: Arc<Settings>,
    max_caught: usize,
    /// Announced but not found. The next event tells whether each was renamed or deleted.
    unopened: HashSet<PathBuf>,
}

impl Names {
    fn handle(&mut self, event: notify::Result<Event>) {
        let Some(event) = event.ok().filter(|event| !event.need_rescan()) else {
            self.unopened.clear();
            return self.inbox.post(|news| news.overflowed = true);
        };
        let is_new = matches!(
            event.kind,
            EventKind::Create(CreateKind::File) | EventKind::Modify(ModifyKind::Name(RenameMode::To))
        );
        for path in event.paths {
            let may_catch = is_new
                && self.settings.wants(&path)
                && self.inbox.news.lock().caught.len() < self.max_caught
                // Even a brief opening would release the writer that waits on a named pipe.
                && !Status::of(&path).is_ok_and(|status| status.is_some_and(|status| !status.is_regular));
            let opened = may_catch.then(|| Content::open(&path));
            let is_missed = !is_new && self.unopened.remove(&path) && matches!(event.kind, EventKind::Remove(_));
            self.inbox.post(|news| {
                if is_missed {
                    news.missed.insert(path.clone());
                }
                match opened {
                    Some(Ok((content, _))) => news.caught.push((path.clone(), content)),
                    Some(Err(error)) if is_absence(&error) && !path.is_symlink() => {
                        self.unopened.insert(path.clone());
                    }
                    _ => {}
                }
                news.named.insert(path);
            });
        }
    }
}

struct Writes {
    inbox: Arc<Inbox>,
    /// The previous event, and when its handling ended.
    last: (PathBuf, Instant),
    streak: u32,
}

impl Writes {
    /// The kernel merges equal events for as long as this blocks, so a steady load costs few wake-ups.
    fn handle(&mut self, event: notify::Result<Event>) {
        let Some(path) = event.ok().and_then(|mut event| event.paths.pop()) else {
            return self.inbox.post(|news| news.overflowed = true);
        };
        let gap = self.last.1.elapsed();
        // Blocking with events queued would only make the queue grow. An event was not queued
        // behind the previous one if it equals that one, or if we had to wait for it.
        let found_queue_empty = path == self.last.0 || gap > Duration::from_micros(80);
        if gap > STEADY_GAP {
            self.streak = 0;
        } else if found_queue_empty {
            self.streak += 1;
        }
        if self.streak >= 8 {
            std::thread::sleep(GATHER);
            // The next event, which has gathered the writes of that time, must not block too.
            self.streak = 6;
        }
        self.last.0.clone_from(&path);
        self.inbox.post(|news| {
            news.written.insert(path);
        });
        self.last.1 = Instant::now();
    }
}
