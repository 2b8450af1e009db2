//! What the `file` and `hdfs` sinks write: formats, codecs, and all that Flume's sinks mean.

mod avro_bodies;
mod hadoop;
mod like_flume;
mod mistakes;
mod names;
mod readable;
mod simple_components;
