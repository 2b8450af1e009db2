//! The contracts between sources, channels and sinks, and the mark protocol that makes delivery exact.
//!
//! A *stream* is a replayable sequence, and a *stage* is whatever keeps its events: a file channel,
//! or the sinks behind a memory channel.
//!
//! 1. A source records a stream in the [`Ledger`] before it emits from it.
//! 2. Every batch of the stream carries a mark, and every stage gets every mark, in order.
//! 3. A stage commits its data and its marks in one atomic record.
//! 4. The stream's *floor* is the lowest position that all its stages have committed. The ledger
//!    saves it now and then, after which the stages may forget marks up to it.
//! 5. After a restart the source resumes at the saved floor, and ends a batch at each stage's
//!    mark. So each stage can drop, as whole batches, just what it has already.

mod channel;
mod context;
mod horizon;
mod keys;
mod lane;
mod ledger;
mod outlet;
mod router;
mod sink;
mod source;
mod stop;
mod streams;
mod trial;

pub use channel::{Capacity, Channel, Fence, Outstanding, Take, Ticket};
pub use context::{Context, Once};
pub use horizon::{HALF_LINE_PATIENCE, Horizon, Lookout, Question};
pub use keys::Keys;
pub use ledger::{Ledger, Stage, StreamRecord, Table};
pub use outlet::Outlet;
pub use router::{Routed, Router, Siding};
pub use sink::{Pace, Rejected, Sink};
pub use source::Source;
pub use stop::Stop;
pub use streams::{Cuts, Streams};
pub use trial::Trial;
