//! `check --connect`. It creates no topic and joins no group.

use anyhow::anyhow;
use rdkafka::ClientConfig;

use super::member::Member;
use super::{config, zookeeper};
use crate::event::{Clock, Round, now_ms};
use crate::flow::Trial;
use crate::kafka::{Consuming, Producing};

pub fn try_producer(settings: &Producing, trial: &mut Trial) -> anyhow::Result<()> {
    let clock = Clock { zone: settings.time_zone.clone(), round: Round::default() };
    let topic = settings.topic.render(&clock, now_ms(), |_| None);
    match ask(config::producer(settings)?, |member| member.partition_count(&topic))? {
        Some(count) if settings.partition.is_some_and(|partition| usize::from(partition) >= count) => {
            trial.fail(format_args!("partition is too high: topic {topic} has {count} partition(s)"));
        }
        Some(count) => trial.note(format_args!("a line would now go to topic {topic}, which has {count} partition(s)")),
        None => trial.note(format_args!("a line would now go to topic {topic}, once you or the brokers create it")),
    }
    Ok(())
}

pub fn try_consumer(settings: &Consuming, trial: &mut Trial) -> anyhow::Result<()> {
    let topics =
        ask(config::consumer(&zookeeper::with_brokers(settings)?)?, |member| member.existing(&settings.topics))?;
    for (topic, count) in &topics {
        trial.note(format_args!("reads topic {topic}, which has {count} partition(s), in group {}", settings.group.id));
    }
    settings.topics.lack(&topics).into_iter().for_each(|lack| trial.fail(lack));
    Ok(())
}

fn ask<T>(mut config: ClientConfig, question: impl FnOnce(&Member) -> anyhow::Result<T>) -> anyhow::Result<T> {
    let member = Member::open(config.set("allow.auto.create.topics", "false"), "check")?;
    question(&member).map_err(|error| {
        member.listen();
        anyhow!(member.voice().explain(error))
    })
}
