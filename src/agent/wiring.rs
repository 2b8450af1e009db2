//! Connects a channel with its sinks.

use std::sync::Arc;

use super::Runner;
use crate::channel::{ChannelOptions, OpenChannel};
use crate::event::Marks;
use crate::flow::{Channel, Context, Horizon, Ledger, Sink, Stage};

/// An open channel with the stages on either side of it.
pub struct WiredChannel {
    pub channel: Arc<dyn Channel>,
    /// The stage that its sources feed.
    pub inlet: Stage,
    pub horizon: Horizon,
    sinks: Stage,
}

impl WiredChannel {
    /// Opens a channel that `sinks` will drain. One that stores what is put comes with a runner of its own.
    pub fn open(
        options: &ChannelOptions,
        sinks: &[(Box<dyn Sink>, Context)],
        context: &Context,
        ledger: &Ledger,
    ) -> anyhow::Result<(Self, Option<Runner>)> {
        let sinks = ledger.stage(if let [(only, _)] = sinks { only.committed_marks() } else { Marks::default() });
        let OpenChannel { channel, inlet, intake } = options.open(context, ledger, sinks.clone())?;
        let intake = intake.map(|(sink, front)| Runner::new(sink, front, Some(inlet.clone()), context.clone()));
        let horizon = if options.is_shared() { Horizon::needing_no_source() } else { Horizon::default() };
        Ok((Self { channel, inlet, horizon, sinks }, intake))
    }

    /// Only a sink that has the channel to itself commits marks.
    pub fn runner(&self, mut sink: Box<dyn Sink>, is_alone: bool, context: Context) -> Runner {
        if !is_alone {
            sink.share_channel();
        }
        Runner::new(sink, self.channel.clone(), is_alone.then(|| self.sinks.clone()), context)
            .looking_at(self.horizon.clone())
    }
}
